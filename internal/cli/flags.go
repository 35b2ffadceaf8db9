package cli

import (
	"encoding"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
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

// Choices registers a flag's values for shell completion.
func Choices(command *cobra.Command, flag string, values ...string) {
	_ = command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}

// SecretFlag adds the flag --secret. It accepts any value, because pflag would quote a rejected one in its error
// message.
func SecretFlag(flags *pflag.FlagSet, into *map[string]string) {
	flags.Func("secret", "a secret variable, as `NAME[=VALUE]`; NAME alone takes our own, and keeps it out of ps", func(entry string) error {
		if !strings.Contains(entry, "=") {
			value, set := os.LookupEnv(entry)
			if !set {
				return errors.New("there is no such variable here")
			}
			entry += "=" + value
		}
		return Pairs{into}.Set(entry)
	})
}

// CheckSource rejects encodings and line endings that would make a source file fail with a confusing error. It does not
// convert the text, because the audit record hashes the exact bytes.
func CheckSource(path, text string, bash bool) error {
	switch {
	case strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff"):
		return fmt.Errorf("%s is UTF-16; save it as UTF-8", path)
	case bash && strings.HasPrefix(text, "\uFEFF"):
		return fmt.Errorf("%s starts with a byte order mark, which bash takes for a command; save it without", path)
	case bash && strings.Contains(text, "\r\n") && strings.Count(text, "\r\n") == strings.Count(text, "\n"):
		return fmt.Errorf("%s has Windows line endings (CRLF), which bash misreads; save it with LF", path)
	}
	return nil
}
