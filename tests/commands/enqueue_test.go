// Package commands tests the commands as users run them.
package commands_test

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// working returns a fleet with one worker.
func working(t *testing.T, variables ...string) *testenv.Fleet {
	t.Parallel()
	f := testenv.NewFleet(t, variables...)
	f.Worker("run", "--slots", "2")
	return f
}

func write(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	testenv.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	testenv.Must(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

func results(t *testing.T, lines string) []job.Result {
	t.Helper()
	var all []job.Result
	for line := range strings.Lines(lines) {
		var result job.Result
		testenv.Must(t, json.Unmarshal([]byte(line), &result))
		all = append(all, result)
	}
	return all
}

func expect(t *testing.T, got testenv.Output, code int, stdout, inStderr string) {
	t.Helper()
	if got.Code != code || got.Stdout != stdout || !strings.Contains(got.Stderr, inStderr) {
		t.Errorf("got %+v; want exit %d, stdout %q, stderr with %q", got, code, stdout, inStderr)
	}
}

func TestRun(t *testing.T) {
	f := working(t, "WORKER_CANARY=leaked", "SANDTRAIL_CEILINGS_MEMORY=256MiB")
	script := write(t, "My Script.PY", "\uFEFFimport sys\r\nprint(sys.argv, input())\r\n")
	expect(t, f.Pipe("piped", "enqueue", "run", script, "--", "-x"), 0, "['/sandbox/My Script.py', '-x'] piped\n", "")
	for _, c := range []struct {
		args           []string
		code           int
		stdout, stderr string
	}{
		{[]string{"--cmd", `echo "$A" $WORKER_CANARY; echo err >&2; exit 3`, "--env", "A=a,b=c"}, 3, "a,b=c\n", "err\n"},
		{[]string{"-r", "Node", "-e", "console.log(1)"}, 0, "1\n", ""},
		{[]string{"--cmd", "sleep 100", "--wall", "100ms"}, 124, "", "wall time limit of 100ms"},
		{[]string{"--cmd", "printf -v x %400000000s", "--memory", "32MiB"}, 137, "", "memory limit of 32MiB"},
		{[]string{"--cmd", "kill -TERM $$"}, 143, "", "SIGTERM"},
		{[]string{"--cmd", "echo ab", "--output-limit", "1B"}, 125, "a", "output limit"},
		{[]string{"--cmd", "true", "--memory", "1GiB"}, 125, "", "rejected: limits.memory is 1GiB, past the operator's ceiling of 256MiB"},
		{[]string{"--cmd", "true", "--code-sha256", strings.Repeat("A", 64)}, 125, "", "rejected: the code's hash is b5bea41b"},
		{[]string{"-r", "pyhton", "-e", "1"}, 125, "", `rejected: there is no runtime "pyhton"`},
		{[]string{"--cmd", "true", "--wall", "5"}, 125, "", "with a unit"},
		{[]string{write(t, "a.sh", "echo\r\n")}, 125, "", "CRLF"},
		{[]string{write(t, "a.xyz", "")}, 125, "", "give --runtime"},
		{[]string{"--cmd", "cat", "--stdin-file", "/dev/zero"}, 125, "", "larger than the 1GiB"},
		{nil, 125, "", "nothing to run"},
	} {
		expect(t, f.Run("enqueue", append([]string{"run"}, c.args...)...), c.code, c.stdout, c.stderr)
	}
	const events = "SELECT string_agg(DISTINCT type, ' ') FROM audit.security_events"
	if got := testenv.Query[string](t, f.Store, events); got != "code_hash_mismatch limit_exceeded policy_rejected" {
		t.Errorf("security events: %s", got)
	}
	const ranAgain = "SELECT count(*) FROM audit.executions e JOIN audit.jobs j USING (job_id) WHERE attempt > 1 OR j.status = 'rejected'"
	if n := testenv.Query[int](t, f.Store, ranAgain); n != 0 {
		t.Errorf("%d attempts were retries, or of rejected jobs", n)
	}
}

func TestOutputIsLiveAndInterruptCancels(t *testing.T) {
	f := working(t)
	run := f.Start("enqueue", "run", "--cmd", "echo begun >&2; sleep 1000", "--wall", "10m", "--key", "k", "--actor", "ada")
	run.AwaitStderr("begun")
	if got := testenv.Query[string](t, f.Store, "SELECT status || ' ' || actor FROM audit.executions"); got != "running ada" {
		t.Errorf("while it runs: %s", got)
	}
	run.Signal(syscall.SIGINT)
	expect(t, run.Wait(), 130, "", "cancelled")
	if got := results(t, f.OK("enqueue", "result", "--key", "k"))[0]; got.Status != job.Cancelled || got.Stderr != "begun\n" {
		t.Errorf("got %+v", got)
	}
}

func TestBatch(t *testing.T) {
	f := working(t)
	clean := `{"cmd": "sleep 0.3; echo é"}` + "\n" + `{"cmd": "cat; exit 1", "stdin_base64": "/wA="}` + "\n"
	utf16 := "\xff\xfe"
	for _, r := range clean {
		utf16 += string([]byte{byte(r), 0})
	}
	for name, text := range map[string]string{
		"clean": clean, "utf16": utf16, "windows": "\uFEFF\r\n" + strings.TrimSpace(strings.ReplaceAll(clean, "\n", "\r\n \r\n")),
	} {
		got := results(t, f.OK("enqueue", "batch", write(t, name, text)))
		if len(got) != 2 || got[0].Stdout != "é\n" || string(got[1].StdoutBase64) != "\xff\x00" || got[0].Batch != got[1].Batch {
			t.Fatalf("%s: got %+v", name, got)
		}
		expect(t, f.Run("enqueue", "logs", got[1].ID.String()), 0, "\xff\x00", "")
		if again := results(t, f.OK("enqueue", "result", "--batch", got[0].Batch.String())); len(again) != 2 || again[1].ID != got[1].ID {
			t.Errorf("by batch: got %+v", again)
		}
	}
	const code = "SELECT string_agg(runs::text, ' ') || ' ' || (SELECT min(priority) || max(priority) FROM audit.jobs) FROM audit.code"
	if got := testenv.Query[string](t, f.Store, code); got != "3 3 lowlow" {
		t.Errorf("runs and priorities: %s", got)
	}
}

func TestABadBatchEnqueuesNothing(t *testing.T) {
	t.Parallel()
	f := testenv.NewFleet(t)
	good := `{"cmd": "true", "key": "k"}` + "\n\n"
	for line, want := range map[string]string{
		`{"cmd": "true", "limits": {"memroy": "1GiB"}}`: "line 3: limits.memroy: unknown field; nothing was enqueued",
		`{"cmd": "false", "key": "k"}`:                  "line 3: the key is taken",
		"{\n  \"cmd\": \"true\"\n}":                     "line 3: each job must be a JSON object on a line of its own",
		`[{"cmd": "true"}]`:                             "of a list; nothing was enqueued",
		`cmd: true`:                                     "line 3: not valid JSON",
	} {
		expect(t, f.Pipe(good+line, "enqueue", "batch", "-"), 2, "", want)
	}
	expect(t, f.Run("enqueue", "batch", "missing.jsonl"), 2, "", "missing.jsonl")

	// Servers that accept a connection and never answer.
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	defer silent.Close()
	for variable, want := range map[string]string{
		"SANDTRAIL_REDIS_URL=redis://:hunter2@%s":                          "no Redis server answers at",
		"SANDTRAIL_DATABASE_URL=postgres://a:hunter2@%s?connect_timeout=1": "no Postgres server answers at",
	} {
		got := f.With(fmt.Sprintf(variable, silent.Addr())).Pipe(good, "enqueue", "batch", "-")
		if expect(t, got, 1, "", want); strings.Count(got.Stderr, "\n") != 1 || strings.Contains(got.Stderr, "hunter2") {
			t.Errorf("not one safe sentence: %s", got.Stderr)
		}
	}
	if n := testenv.Query[int](t, f.Store, "SELECT count(*) FROM audit.jobs"); n != 0 {
		t.Errorf("%d jobs were enqueued", n)
	}
}

func TestCancelAndPriority(t *testing.T) {
	t.Parallel()
	f := testenv.NewFleet(t)
	ids := strings.Fields(f.Pipe(`{"cmd": "echo low"}
		{"cmd": "echo never", "labels": {"drop": "yes"}}
		{"cmd": "echo normal", "priority": "normal"}
		{"cmd": "echo high; sleep 1000", "priority": "high", "limits": {"wall": "10m"}}`, "enqueue", "batch", "--detach", "-").Stdout)
	expect(t, f.Run("enqueue", "cancel", "--label", "drop=yes"), 0, ids[1]+"\n", "1 cancelled")
	f.Worker("run", "--slots", "1")

	follower := f.Start("enqueue", "logs", "--follow", ids[3])
	testenv.Await(t, "the first job's output", func() bool { return follower.Stdout() != "" })
	expect(t, f.Run("enqueue", "cancel", ids[3]), 0, ids[3]+"\n", "")
	expect(t, follower.Wait(), 0, "high\n", "")

	got := results(t, f.OK("enqueue", append([]string{"result", "--wait"}, ids...)...))
	if got[1].Status != job.Cancelled || got[1].Attempt != 0 || got[3].Status != job.Cancelled {
		t.Errorf("got %+v", got)
	}
	if !got[3].StartedAt.Before(got[2].StartedAt) || !got[2].StartedAt.Before(got[0].StartedAt) {
		t.Errorf("not in order of priority: %+v", got)
	}
	expect(t, f.Run("enqueue", "cancel", ids[0]), 0, "", "1 had ended already")
	expect(t, f.Run("enqueue", "result", job.NewID().String()), 1, "", "no such job")
	expect(t, f.Run("enqueue", "logs", "42"), 1, "", "is not an id")
}

func TestCompletion(t *testing.T) {
	t.Parallel()
	shell := testenv.NewShell(t)
	if got := shell.OK("enqueue", "__complete", "run", "--runtime", ""); !strings.Contains(got, "python\n") {
		t.Errorf("got %q", got)
	}
	expect(t, shell.Run("enqueue", "run", "--cmd", "true"), 125, "", "start `worker dev`")
}
