// Package hosts tests Sandtrail on the engines, databases and poolers that users have. The tests that need root or take
// long have the tag hosts, and `make test-hosts` runs them.
package hosts_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/tests/fleet/fault"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// newRig returns a fleet with a ledger, whose jobs may reach loopback as mock.test.
func newRig(t *testing.T, database string, variables ...string) *fault.Rig {
	key := filepath.Join(t.TempDir(), "key")
	r := fault.Adopt(t, database, testenv.Redis(t), append(variables, "SANDTRAIL_LEASE=1m", "SANDTRAIL_LEDGER_KEY="+key, "SANDTRAIL_LEDGER_PUBLIC_KEY="+key+".pub",
		"SANDTRAIL_NETGUARD_HOSTS=mock.test=127.0.0.1", "SANDTRAIL_NETGUARD_ALLOW_ADDRESSES=127.0.0.1")...)
	r.OK("worker", "keys", "ledger", "create")
	return r
}

// roomy leaves time for an emulated processor.
var roomy = job.Limits{Wall: job.Duration(testenv.Patience), Memory: 64 * job.MiB}

func prints(r *fault.Rig, j job.Job, want string) job.Result {
	r.T.Helper()
	j.Limits = j.Limits.WithDefaults(roomy)
	got := r.Do(j)
	if got.Status != job.Succeeded || got.Stdout != want {
		r.T.Fatalf("%s: got %+v, want %q", j.Cmd, got, want)
	}
	return got
}

// useEveryPart has a fleet with a worker run jobs with a network, tests and a workspace, and then checks the record.
// It returns the notices that the workspace opened with.
func useEveryPart(r *fault.Rig) (notices []string) {
	t := r.T
	t.Helper()
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") }))
	defer web.Close()
	site := fmt.Sprint("mock.test:", web.Listener.Addr().(*net.TCPAddr).Port)
	for range 2 {
		got := prints(r, job.Job{Cmd: "curl -s " + site + "; curl -s other.test || echo refused", Network: job.Network{Mode: job.NetworkFiltered, Allow: []string{site}}},
			"hello\nrefused\n")
		if log := testenv.Query[string](t, r.Store, "SELECT string_agg(decision, ' ' ORDER BY number) FROM audit.network_log WHERE job_id = $1", got.ID); log != "allowed denied" {
			t.Errorf("the connections were %s", log)
		}
	}

	graded := r.Do(job.Job{Cmd: `eval "$(cat)"`, Limits: roomy, Tests: []job.Test{
		{Stdin: "echo 42", Expected: "42"}, {Stdin: "echo 41", Expected: "42"}, {Stdin: "printf -v filler %200000000s x"}, {Stdin: "exit 3"}}})
	var verdicts []job.Verdict
	for _, test := range graded.Tests {
		verdicts = append(verdicts, test.Verdict)
	}
	if fmt.Sprint(verdicts) != "[AC WA MLE RTE]" {
		t.Errorf("got %+v", graded)
	}

	notices = prints(r, job.Job{Workspace: "w", Cmd: "echo kept > file"}, "").Notices
	workspace := r.Client.Workspace("w")
	testenv.Must(t, workspace.Write(t.Context(), "other", 0o644, strings.NewReader("too\n")))
	testenv.Must(t, workspace.Pause(t.Context()))
	last := prints(r, job.Job{Workspace: "w", Cmd: "cat file other | tee both"}, "kept\ntoo\n")
	content, err := workspace.Read(t.Context(), "both", 0, 0)
	testenv.Must(t, err)
	defer content.Close()
	if text, err := io.ReadAll(content); err != nil || string(text) != last.Stdout {
		t.Errorf("read %q, %v", text, err)
	}
	testenv.Must(t, r.Client.CloseWorkspace(t.Context(), "w"))

	mentions(t, r.OK("audit", "list", "--since", "1d", "--json"), last.ID.String())
	testenv.Await(t, "a checkpoint", func() bool {
		return testenv.Query[bool](t, r.Store, "SELECT EXISTS (SELECT FROM sandtrail.checkpoints)")
	})
	r.OK("audit", "verify")
	return notices
}

func mentions(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// output returns what a command that must succeed has printed.
func output(t testing.TB, command *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		t.Fatalf("%q: %v\n%s%s", command.Args, err, stdout, &stderr)
	}
	return string(stdout)
}

func run(t testing.TB, program string, args ...string) string {
	t.Helper()
	return output(t, exec.CommandContext(t.Context(), program, args...))
}
