package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// neededRoles names the least privileged database role that can run each command.
var neededRoles = map[string]string{
	"list": "auditor", "show": "auditor", "export": "auditor",
	"replay": "reader", "verify": "reader", "receipt": "reader",
	"rerun": "producer", "erase": "eraser", "hold": "eraser", "purge": "eraser",
	"access": "auditor", "changes": "auditor", "retention": "auditor", "set": "eraser", "unset": "eraser",
}

// withStore is like cli.WithStore, but adds the required role to a permission error.
func withStore(action func(context.Context, *settings.Settings, *store.Store, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		err := cli.WithStore(action)(command, args)
		if store.IsPermissionDenied(err) {
			return fmt.Errorf("%w; `%s` needs the role sandtrail_%s", err, command.CommandPath(), neededRoles[command.Name()])
		}
		return err
	}
}

// forJob makes a command that takes one job's id.
func forJob(command *cobra.Command, action func(context.Context, *settings.Settings, *store.Store, job.ID) error) *cobra.Command {
	command.Args, command.ValidArgsFunction = cobra.ExactArgs(1), cobra.NoFileCompletions
	command.RunE = withStore(func(ctx context.Context, s *settings.Settings, db *store.Store, args []string) error {
		id, err := job.ParseID(args[0])
		if err != nil {
			return err
		}
		return action(ctx, s, db, id)
	})
	return command
}
