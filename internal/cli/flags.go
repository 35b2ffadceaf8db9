package cli

import (
	"encoding"
	"errors"
	"strings"

	"github.com/spf13/cobra"
)

// Pairs is a flag of NAME=VALUE that can be repeated. Unlike pflag's own, it leaves commas and quotes alone.
type Pairs struct{ Into *map[string]string }

// Set implements pflag.Value.
func (p Pairs) Set(text string) error {
	name, value, paired := strings.Cut(text, "=")
	if !paired {
		return errors.New("give it as NAME=VALUE")
	}
	if *p.Into == nil {
		*p.Into = map[string]string{}
	}
	(*p.Into)[name] = value
	return nil
}

func (Pairs) String() string { return "" }

// Type implements pflag.Value.
func (Pairs) Type() string { return "NAME=VALUE" }

// Text is a flag for anything that reads itself from text.
type Text struct {
	Into encoding.TextUnmarshaler
	Kind string
}

// Set implements pflag.Value.
func (t Text) Set(text string) error { return t.Into.UnmarshalText([]byte(text)) }

func (Text) String() string { return "" }

// Type implements pflag.Value.
func (t Text) Type() string { return t.Kind }

// Choices has the shell complete a flag's values.
func Choices(command *cobra.Command, flag string, values ...string) {
	_ = command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}
