// Package sdk tests the Python and TypeScript SDKs as packages that are installed outside the checkout, on a real fleet.
package sdk_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/internal/settings"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// TestSDKs gives the SDKs no URL and no key, so that they have to find `worker dev`.
func TestSDKs(t *testing.T) {
	t.Parallel()
	state := t.TempDir()
	shell := testenv.NewShell(t, "XDG_STATE_HOME="+state)
	dev := shell.With("SANDTRAIL_POOL_WARM=none", "SANDTRAIL_NETGUARD_ALLOW_ADDRESSES=127.0.0.1/32").
		Start("worker", "dev", "--slots", "8", "--memory-budget", "64GiB")
	folder{t, testenv.Root(), os.Environ()}.run("make", "--silent", "sdk-tools")
	dev.AwaitStderr("Ready")
	variables, err := settings.ReadEnvFile(filepath.Join(state, "sandtrail", "dev", "env"))
	testenv.Must(t, err)
	env := slices.Concat(shell.Env, []string{
		"TEST_API_URL=" + variables["SANDTRAIL_API_URL"], "TEST_API_KEY=" + variables["SANDTRAIL_API_KEY"],
		"TEST_PROXY_URL=" + startFaultProxy(t, variables["SANDTRAIL_API_URL"]), "TEST_CHECKOUT=" + testenv.Root(),
		"LANGSMITH_TRACING=false", "LANGSMITH_TRACING_V2=false", "LANGCHAIN_TRACING_V2=false",
	})
	for name, test := range map[string]func(*testing.T, []string){"python": testPython, "typescript": testTypeScript} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, env)
		})
	}
}

// folder runs programs in a directory.
type folder struct {
	t   *testing.T
	dir string
	env []string
}

// run returns the output of a program that must succeed.
func (f folder) run(program string, args ...string) string {
	f.t.Helper()
	// A whole suite has many waits.
	ctx, cancel := context.WithTimeout(f.t.Context(), 4*testenv.Patience)
	defer cancel()
	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.Env, command.WaitDelay = f.dir, f.env, testenv.Patience
	output, err := command.CombinedOutput()
	if err != nil {
		f.t.Fatalf("%s %q: %v\n%s", program, args, err, output)
	}
	return string(output)
}

// find returns the one file that matches a pattern.
func (f folder) find(pattern string) string {
	f.t.Helper()
	matches, err := filepath.Glob(filepath.Join(f.dir, pattern))
	if err != nil || len(matches) != 1 {
		f.t.Fatalf("want one %s, got %q, %v", pattern, matches, err)
	}
	return matches[0]
}

func inCheckout(path string) string { return filepath.Join(testenv.Root(), path) }
