package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// checkArguments makes a mistyped subcommand an error at every level; below the root, cobra would print the help and
// exit 0. Any other error about a command's arguments gets its usage.
func checkArguments(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	var visit func(*cobra.Command)
	visit = func(parent *cobra.Command) {
		for _, command := range parent.Commands() {
			switch {
			case parent == root && command.Name() == "help":
				command.Args = checkHelpTopic
			case command.HasSubCommands() && (!command.Runnable() || command.Args == nil):
				command.Args = noSubcommand
			case command.Args != nil:
				command.Args = withUsage(command.Args)
			}
			// Cobra checks the arguments only of a command that runs.
			if command.HasSubCommands() && !command.Runnable() {
				command.RunE = func(command *cobra.Command, _ []string) error { return command.Help() }
			}
			visit(command)
		}
	}
	visit(root)
}

// withUsage adds a command's usage to cobra's error about its arguments, which only counts them.
func withUsage(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if err := check(command, args); err != nil {
			return fmt.Errorf("%w; usage: %s", err, command.UseLine())
		}
		return nil
	}
}

func noSubcommand(command *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	command.SuggestionsMinimumDistance = 2
	if similar := command.SuggestionsFor(args[0]); len(similar) > 0 {
		return fmt.Errorf("unknown command %q for %q; did you mean %s?", args[0], command.CommandPath(), strings.Join(similar, " or "))
	}
	return fmt.Errorf("unknown command %q for %q (see `%[2]s --help`)", args[0], command.CommandPath())
}

func checkHelpTopic(help *cobra.Command, args []string) error {
	topic, rest, err := help.Root().Find(args)
	if err != nil || !topic.HasSubCommands() {
		return err
	}
	return noSubcommand(topic, rest)
}
