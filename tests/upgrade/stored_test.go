//go:build upgrade

package upgrade_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hibiken/asynq"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const (
	keyedJob = `{"cmd": "cat in; echo é >&2; exit 3", "files": {"in": "x"}, "key": "keyed", "labels": {"a": "b"}}`
	// gradedJobs end as AC with 2 points, and as WA with 1.
	gradedJobs = `{"runtime": "bash", "code": "cat", "tests": [{"stdin": "%[1]s", "expected": "%[1]s"}, {"stdin": "1", "expected": "1"}]}
		{"runtime": "bash", "code": "echo 1", "same_tests": true}`
	// secretCmd shows both that its secret arrived and that it is masked.
	secretCmd, secret, secretOutput = "echo $S ${S^^}", "S=sealed-value", "*** SEALED-VALUE\n"
)

// devStack is a running `worker dev`, with a shell that reaches it.
type devStack struct {
	testenv.Shell
	process   *testenv.Process
	variables map[string]string
}

func startDev(s testenv.Shell, dir, slots string) devStack {
	s.T.Helper()
	dev := devStack{Shell: s, process: s.Start("worker", "dev", "--dir", dir, "--slots", slots)}
	dev.process.AwaitStderr("Ready.")
	var err error
	dev.variables, err = settings.ReadEnvFile(filepath.Join(dir, "env"))
	testenv.Must(s.T, err)
	for name, value := range dev.variables {
		dev.Shell = dev.With(name + "=" + value)
	}
	return dev
}

// open returns a connection pool, which the caller closes before the stack stops.
func (d devStack) open() *store.Store {
	return testenv.Store(d.T, d.variables["SANDTRAIL_DATABASE_URL"])
}

// stored is what the test remembers of the folder that the release left.
type stored struct {
	keyed, large, graded, erased, held       string
	queuedSecret, queuedLarge, queuedForACap string
	queuedBatch                              []string
	apiKey, devKey, revokedKey, hookSecret   string
	receipts                                 []string
	checkpoints                              string
	// printed has what each command printed, and rows the hashes of the rows that each query gave.
	printed map[string]string
	rows    map[string][]string
}

var largeInput = randomBytes("stored", 5<<20)

func TestWhatTheReleaseStoredOpens(t *testing.T) {
	t.Parallel()
	dir, shell := t.TempDir(), testenv.NewShell(t, "SANDTRAIL_POOL_WARM=none", "SANDTRAIL_ACTOR=tester")
	// With no slots of its own, the release's stack leaves jobs queued, and does not rebuild the images from its recipes.
	old, was := startDev(released(shell), dir, "0"), new(stored)
	was.createKeys(old)
	worker := old.Worker("run", "--host", "release", "--slots", "2")
	was.runJobs(old)
	stop(t, worker)
	was.queueJobs(old)
	was.remember(old)
	stop(t, old.process)

	// At first no job runs, so that nothing has a reason to differ.
	today := startDev(shell, dir, "0")
	was.checkUnchanged(today)
	stop(t, today.process)

	today = startDev(shell, dir, "2")
	was.checkQueuedJobsRun(today)
	was.checkEndedJobs(today)
	was.checkKeys(today)
	awaitSealed(today.Shell, "--checkpoint", was.checkpoints)
	awaitSealed(today.Shell)
	stop(t, today.process)
}

func (s *stored) createKeys(old devStack) {
	s.devKey = old.variables["SANDTRAIL_API_KEY"]
	s.apiKey = old.OK("worker", "keys", "create", "--actor", "tester")
	s.revokedKey = strings.TrimSpace(old.OK("worker", "keys", "create", "--actor", "tester"))
	old.OK("worker", "keys", "revoke", s.revokedKey)
	s.hookSecret = old.OK("worker", "keys", "webhook")
}

func (s *stored) runJobs(old devStack) {
	t := old.T
	s.keyed = strings.TrimSpace(batch(old.Shell, keyedJob, "--detach"))
	s.large = submit(old.Shell, "--file", "in="+tempFile(t, largeInput), "--stdin-file", tempFile(t, largeInput[:2<<20]),
		"--cmd", "cat; cp in copy; echo é > text", "--output", "copy", "--output", "text")
	graded := strings.Fields(batch(old.Shell, fmt.Sprintf(gradedJobs, "ended"), "--detach"))
	s.graded = graded[0]
	s.erased = submit(old.Shell, "--cmd", "echo personal | tee out", "--output", "out")
	s.held = submit(old.Shell, "--cmd", secretCmd, "--secret", secret)
	for id, want := range map[string]job.Status{
		s.keyed: job.Failed, s.large: job.Succeeded, graded[0]: job.Succeeded, s.erased: job.Succeeded, s.held: job.Succeeded,
		submit(old.Shell, "--cmd", "sleep 60", "--wall", "100ms"):                    job.TimedOut,
		submit(old.Shell, "--cmd", "true", "--code-sha256", strings.Repeat("0", 64)): job.Rejected,
	} {
		equal(t, "the status under the release", wait(old.Shell, id).Status, want)
	}
	wait(old.Shell, graded[1])
	cancel(old.Shell, startLongJob(old.Shell), 1, "release")
	old.OK("audit", "erase", s.erased, "--reason", "asked")
	old.OK("audit", "hold", s.held, "--reason", "kept")

	// A job that a worker was handed and could not start has no task left in Redis. The query is of the release's own schema.
	old.OK("worker", "tenants", "set", "paused", "--max-running", "0")
	s.queuedForACap = submit(old.Shell, "--tenant", "paused", "--cmd", "echo resumed")
	db := old.open()
	defer db.Close()
	testenv.Await(t, "the job to be parked", func() bool {
		return testenv.Query[bool](t, db, "SELECT parked FROM sandtrail.live WHERE job_id = $1", s.queuedForACap)
	})
}

func (s *stored) queueJobs(old devStack) {
	s.queuedSecret = submit(old.Shell, "--cmd", secretCmd, "--secret", secret)
	s.queuedLarge = submit(old.Shell, "--priority", "high", "--file", "in="+tempFile(old.T, largeInput[1:]), "--cmd", "sha256sum < in")
	s.queuedBatch = strings.Fields(batch(old.Shell, fmt.Sprintf(gradedJobs, "queued"), "--detach"))

	server, err := asynq.ParseRedisURI(old.variables["SANDTRAIL_REDIS_URL"])
	testenv.Must(old.T, err)
	tasks := asynq.NewClient(server)
	defer tasks.Close()
	_, err = tasks.Enqueue(asynq.NewTask("sandtrail:job", []byte(`{"cmd": "echo from redis"}`)), asynq.Queue("low"), asynq.TaskID("queued-task"))
	testenv.Must(old.T, err)
}

func (s *stored) remember(old devStack) {
	t, db := old.T, old.open()
	defer db.Close()
	awaitSealed(old.Shell)
	s.checkpoints = t.TempDir()
	testenv.Must(t, os.CopyFS(s.checkpoints, os.DirFS(old.variables["SANDTRAIL_LEDGER_CHECKPOINTS"])))
	for _, id := range []string{s.keyed, s.large, s.graded, s.erased, s.held} {
		s.receipts = append(s.receipts, tempFile(t, old.OK("audit", "receipt", id)))
	}

	commands := []string{"worker keys list --json", "worker tenants --json"}
	for _, id := range testenv.Query[[]string](t, db, "SELECT array_agg(job_id::text) FROM audit.jobs") {
		if commands = append(commands, "enqueue result "+id); id != s.erased {
			commands = append(commands, "enqueue logs --json "+id)
		}
	}
	s.printed = map[string]string{}
	for _, command := range commands {
		s.printed[command] = runLine(old.Shell, command)
	}

	// Each query names the columns that its view has in the release, since later versions may add some.
	s.rows = map[string][]string{}
	for _, query := range testenv.Query[[]string](t, db, `SELECT ARRAY(
		SELECT format('SELECT ARRAY(SELECT md5(ROW(%s)::text) FROM audit.%I)', string_agg(quote_ident(column_name), ', '), table_name)
		FROM information_schema.columns WHERE table_schema = 'audit' GROUP BY table_name)`) {
		s.rows[query] = testenv.Query[[]string](t, db, query)
	}
	equal(t, "the number of audit views", len(s.rows), 10)
}

func runLine(s testenv.Shell, command string) string {
	s.T.Helper()
	words := strings.Fields(command)
	return s.OK(words[0], words[1:]...)
}

func (s *stored) checkUnchanged(today devStack) {
	t, db := today.T, today.open()
	defer db.Close()
	for command, before := range s.printed {
		if after := runLine(today.Shell, command); !keeps(decodeLines(t, after), decodeLines(t, before)) {
			t.Errorf("`%s` printed\n%.2000s\nand now prints\n%.2000s", command, before, after)
		}
	}
	for query, before := range s.rows {
		after := testenv.Query[[]string](t, db, query)
		if gone := slices.DeleteFunc(before, func(row string) bool { return slices.Contains(after, row) }); len(gone) > 0 {
			t.Errorf("%d rows are gone or changed in: %s", len(gone), query)
		}
	}
	today.OK("audit", "verify", "--checkpoint", s.checkpoints)
	for _, receipt := range s.receipts {
		equal(t, "a released receipt claims to be complete", strings.Contains(today.OK("audit", "verify", "--json", "--receipt", receipt), `"complete":true`), false)
	}
}

func decodeLines(t testing.TB, lines string) (values []any) {
	t.Helper()
	for line := range strings.Lines(lines) {
		var value any
		testenv.Must(t, json.Unmarshal([]byte(line), &value))
		values = append(values, value)
	}
	return values
}

// keeps reports whether two JSON values are equal, apart from fields that were added to objects.
func keeps(after, before any) bool {
	switch before := before.(type) {
	case map[string]any:
		fields, ok := after.(map[string]any)
		for name, value := range before {
			now, present := fields[name]
			ok = ok && present && keeps(now, value)
		}
		return ok
	case []any:
		items, ok := after.([]any)
		return ok && slices.EqualFunc(items, before, keeps)
	}
	return reflect.DeepEqual(after, before)
}

func (s *stored) checkQueuedJobsRun(today devStack) {
	t := today.T
	equal(t, "the queued job with a secret", wait(today.Shell, s.queuedSecret).Stdout, secretOutput)
	equal(t, "the queued job's large input", wait(today.Shell, s.queuedLarge).Stdout, fmt.Sprintf("%x  -\n", sha256.Sum256([]byte(largeInput[1:]))))
	checkGraded(t, decodeResults(t, today.OK("enqueue", "result", "--wait", "--batch", wait(today.Shell, s.queuedBatch[0]).Batch.String())))
	testenv.Await(t, "the task that was only in Redis", func() bool { return today.Run("enqueue", "result", "--key", "queued-task").Code == 0 })
	equal(t, "the task's output", decodeResults(t, today.OK("enqueue", "result", "--wait", "--key", "queued-task"))[0].Stdout, "from redis\n")

	equal(t, "the paused tenant's job", decodeResults(t, today.OK("enqueue", "result", s.queuedForACap))[0].Status, job.Queued)
	today.OK("worker", "tenants", "unset", "paused")
	equal(t, "the resumed tenant's job", wait(today.Shell, s.queuedForACap).Stdout, "resumed\n")
}

// checkGraded takes the results of gradedJobs.
func checkGraded(t testing.TB, results []job.Result) {
	t.Helper()
	var grades []string
	for _, r := range results {
		if r.Score == nil {
			t.Fatalf("a graded job has no score: %+v", r)
		}
		grades = append(grades, fmt.Sprintf("%s %v/%d", r.Verdict, *r.Score, len(r.Tests)))
	}
	equal(t, "the grades", strings.Join(grades, ", "), "AC 2/2, WA 1/2")
}

func (s *stored) checkEndedJobs(today devStack) {
	t, out := today.T, today.T.TempDir()
	today.OK("enqueue", "result", s.large, "--out", out)
	equal(t, "the large output file", readFile(t, out, "copy"), largeInput)
	equal(t, "the large output", today.OK("enqueue", "logs", s.large), largeInput[:2<<20])
	// A rerun reads all that the job was given, and succeeds only if it ends the same.
	today.OK("audit", "rerun", s.large)
	today.OK("audit", "rerun", s.graded)
	today.OK("audit", "verify", "--receipt", tempFile(t, today.OK("audit", "receipt", s.large)))
	equal(t, "the job of the stored key", strings.TrimSpace(batch(today.Shell, keyedJob, "--detach")), s.keyed)

	equal(t, "whether the erased job is erased", !wait(today.Shell, s.erased).ErasedAt.IsZero(), true)
	today.Run("audit", "erase", s.held, "--reason", "asked")
	equal(t, "the held job's output, after a request to erase it", wait(today.Shell, s.held).Stdout, secretOutput)
	today.OK("audit", "erase", s.keyed, "--reason", "asked")
	equal(t, "the output of a job that was erased today", wait(today.Shell, s.keyed).Stdout, "")
}

func (s *stored) checkKeys(today devStack) {
	t, url := today.T, today.variables["SANDTRAIL_API_URL"]
	equal(t, "the stack's own API key", today.variables["SANDTRAIL_API_KEY"], s.devKey)
	equal(t, "the webhook secret", today.OK("worker", "keys", "webhook"), s.hookSecret)
	equal(t, "a job under the stored API key", overHTTP(today.Shell, url, s.apiKey).OK("enqueue", "run", "--cmd", secretCmd, "--secret", secret), secretOutput)
	if out := overHTTP(today.Shell, url, s.revokedKey).Run("enqueue", "result", s.held); out.Code == 0 || !strings.Contains(out.Stderr, "revoked") {
		t.Errorf("the revoked key gave %+v", out)
	}
}
