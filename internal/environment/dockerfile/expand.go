package dockerfile

import (
	"errors"
	"regexp"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/sandtrail/sandtrail/internal/environment/plan"
)

// Words are expanded in the worker, so these bound what a few lines can make of themselves.
const (
	maxExpansion = 128 << 10
	// maxReplacing holds for a word with ${NAME//PATTERN/TEXT}, which multiplies sizes.
	maxReplacing = 256
)

var (
	replacesAll = regexp.MustCompile(`\$\{[^}/]*//`)
	errTooLong  = errors.New("its variables expand to too much text")
)

// CheckSize returns an error if some variables are more than a build may have.
func CheckSize(env []string) error {
	size := 0
	for _, entry := range env {
		size += len(entry)
	}
	if size > maxExpansion {
		return errTooLong
	}
	return nil
}

// budgeted is a shell.EnvGetter that gives out only so many bytes.
type budgeted struct {
	env  []string
	left int
}

func (b *budgeted) Get(name string) (string, bool) {
	value, found := plan.Variable(b.env, name)
	if b.left -= len(value); b.left < 0 {
		return "", found
	}
	return value, found
}

func (b *budgeted) Keys() []string { return shell.EnvsFromSlice(b.env).Keys() }

type expander struct{ escape rune }

// Expand expands the variables in one word, as an ENV instruction does.
func Expand(word string, env []string) (string, error) { return expander{'\\'}.expand(word, env) }

func (e expander) expand(word string, env []string) (string, error) {
	return process(shell.NewLex(e.escape), word, env)
}

func process(lexer *shell.Lex, word string, env []string) (string, error) {
	values := &budgeted{env, maxExpansion}
	if n := len(replacesAll.FindAllStringIndex(word, 3)); n > 2 || n > 0 && len(word) > maxReplacing {
		return "", errTooLong
	} else if n > 0 {
		values.left = maxReplacing
	}
	expanded, _, err := lexer.ProcessWord(word, values)
	if values.left < 0 || len(expanded) > len(word)+maxExpansion {
		return "", errTooLong
	}
	return expanded, err
}

// expandAll expands a command's words and here-documents in place.
func (e expander) expandAll(command instructions.Command, env []string) error {
	total := 0
	with := func(lexer *shell.Lex) instructions.SingleWordExpander {
		return func(word string) (string, error) {
			expanded, err := process(lexer, word, env)
			if total += len(expanded) - len(word); total > maxExpansion {
				return "", errTooLong
			}
			return expanded, err
		}
	}
	if words, ok := command.(instructions.SupportsSingleWordExpansion); ok {
		if err := words.Expand(with(shell.NewLex(e.escape))); err != nil {
			return err
		}
	}
	documents, ok := command.(instructions.SupportsSingleWordExpansionRaw)
	if !ok {
		return nil
	}
	raw := shell.NewLex('\\')
	raw.SkipProcessQuotes = true
	return documents.ExpandRaw(with(raw))
}
