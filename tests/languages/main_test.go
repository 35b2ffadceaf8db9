// Package languages tests each runtime, and what programs expect of one.
package languages_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

var all = flag.Bool("all", false, "test every runtime, whose images must be built, and the real package indexes")

func TestMain(m *testing.M) { testenv.Main(m) }

func working(t *testing.T, variables ...string) *testenv.Fleet {
	f := testenv.NewFleet(t, variables...)
	f.Worker("run", "--slots", "2")
	return f
}

// in returns the fleet for use in a subtest.
func in(t *testing.T, f *testenv.Fleet) *testenv.Fleet {
	t.Parallel()
	own := *f
	own.T = t
	return &own
}

func writeTree(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		testenv.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		testenv.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	return dir
}

// want fails unless a job had the status, and each of the words is in its output or its message.
func want(t *testing.T, got job.Result, status job.Status, words ...string) {
	t.Helper()
	ok, text := got.Status == status, strings.Join([]string{got.Message, got.CompileOutput, got.SetupOutput, got.Stdout, got.Stderr}, "\n")
	for _, word := range words {
		ok = ok && strings.Contains(text, word)
	}
	if !ok {
		t.Errorf("got %s, want %s with %q:\n%.3000s", got.Status, status, words, text)
	}
}
