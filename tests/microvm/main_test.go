// Package microvm_test tests the backend microvm. It emulates, so that it runs on any x86-64 machine. Each boot then
// takes seconds, so most tests have the build tag microvm, which `make test-microvm` sets.
package microvm_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/tests/fleet/fault"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// newRig returns a fleet with a ledger, whose workers have only their own role.
func newRig(t *testing.T, variables ...string) (r *fault.Rig, workerRole string) {
	keys := t.TempDir()
	r = fault.NewRig(t, append(testenv.MicroVMVariables(t), append(variables,
		"SANDTRAIL_LEDGER_KEY="+filepath.Join(keys, "key"), "SANDTRAIL_LEDGER_PUBLIC_KEY="+filepath.Join(keys, "key.pub"),
		"SANDTRAIL_NETGUARD_HOSTS=mock.test=127.0.0.1", "SANDTRAIL_NETGUARD_ALLOW_ADDRESSES=127.0.0.1/32")...)...)
	r.OK("worker", "keys", "ledger", "create")
	return r, "SANDTRAIL_DATABASE_URL=" + testenv.Login(t, r.Store, r.DatabaseURL, "worker")
}

// patient gives a job time for emulation on a busy machine.
func patient(j job.Job) job.Job {
	j.Limits.Wall = job.Duration(testenv.Patience)
	return j
}

func stdoutOf(t *testing.T, r job.Result) string {
	t.Helper()
	if r.Status != job.Succeeded {
		t.Fatalf("a job ended as %s: %s\n%s%s", r.Status, r.Message, r.Stdout, r.Stderr)
	}
	return r.Stdout
}

func equal(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func docker(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "docker", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("docker %q: %v\n%s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

// runningVMMs returns the containers of the fleet's VMMs.
func runningVMMs(t *testing.T, r *fault.Rig) (ids []string) {
	for _, id := range r.Boxes() {
		// A container that has gone meanwhile prints nothing.
		found, _ := exec.CommandContext(t.Context(), "docker", "inspect", "--format", "{{.State.Running}} {{.Args}}", id).Output()
		if strings.HasPrefix(string(found), "true [supervise-vmm") {
			ids = append(ids, id)
		}
	}
	return ids
}
