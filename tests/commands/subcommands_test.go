package commands_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
)

var listedCommand = regexp.MustCompile(`(?m)^  (\S+) `)

// Each command whose help lists subcommands is tried, so that a new one cannot be forgotten.
func TestAMistypedSubcommandFails(t *testing.T) {
	t.Parallel()
	shell, tried := testenv.NewShell(t), 0
	var visit func(program string, path ...string)
	visit = func(program string, path ...string) {
		_, list, isGroup := strings.Cut(shell.OK(program, append(path, "--help")...), "Available Commands:\n")
		if !isGroup {
			return
		}
		tried++
		for _, words := range [][]string{slices.Concat(path, []string{"revok", "x"}), slices.Concat([]string{"help"}, path, []string{"revok"})} {
			if out := shell.Run(program, words...); out.Code == 0 || out.Stdout != "" || !strings.Contains(out.Stderr, `unknown command "revok"`) {
				t.Errorf("%s %s: %+v", program, words, out)
			}
		}
		list, _, _ = strings.Cut(list, "\n\n")
		for _, match := range listedCommand.FindAllStringSubmatch(list, -1) {
			visit(program, slices.Concat(path, match[1:])...)
		}
	}
	for _, program := range []string{"enqueue", "worker", "audit"} {
		visit(program)
	}
	if tried < 12 {
		t.Errorf("only %d commands were tried", tried)
	}
	if out := shell.Run("worker", "keys", "revok", "x"); !strings.Contains(out.Stderr, "did you mean revoke?") {
		t.Errorf("there is no suggestion in %q", out.Stderr)
	}
	if help := shell.OK("worker", "keys"); !strings.Contains(help, "Available Commands") {
		t.Errorf("a group by itself prints %q", help)
	}
}

func TestAMissingArgumentShowsTheUsage(t *testing.T) {
	t.Parallel()
	shell := testenv.NewShell(t)
	expect(t, shell.Run("enqueue", "logs"), 1, "", "usage: enqueue logs ID")
	expect(t, shell.Run("enqueue", "grade"), 2, "", "usage: enqueue grade PROBLEM [SUBMISSION...]")
}
