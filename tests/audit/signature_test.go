package audit_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sandtrail/sandtrail/internal/audit/ledger"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// endorsedKey registers a key of the record's worker, which the ledger key in a file endorses for a host.
func (r *record) endorsedKey(ledgerKey, host string) *store.WorkerKey {
	r.T.Helper()
	key, err := ledger.LoadKey(ledgerKey)
	testenv.Must(r.T, err)
	own, err := key.NewWorkerKey(host)
	testenv.Must(r.T, err)
	registered, err := own.Register(r.T.Context(), r.db, r.worker)
	testenv.Must(r.T, err)
	return registered
}

// problems seals the record, and returns what verifying it finds.
func (r *record) problems(options *ledger.Options) (ledger.Report, string) {
	r.T.Helper()
	r.seal()
	trust, err := ledger.LoadTrustedKeys(ledger.PublicFile(r.key))
	testenv.Must(r.T, err)
	report, err := ledger.Verify(r.T.Context(), r.db, trust, options)
	testenv.Must(r.T, err)
	return report, fmt.Sprint(report.Problems)
}

func TestRunsAreSigned(t *testing.T) {
	t.Parallel()
	r := newRecord(t)
	require := []string{"keys", "ledger", "require-signatures"}
	// This run stands for one by a worker of the release.
	old := r.finish(r.submit(job.Job{Cmd: "unsigned"}), "output")
	r.seal()
	expect(t, r.Run("audit", "verify"), 0, "1 unsigned", "does not require signatures")
	expect(t, r.Run("audit", "verify", "--signed"), 1, "job "+old.String()+": no worker has signed its attempt 1")
	expect(t, r.Run("audit", "verify", "--signed", "--receipt", tempFile(t, r.OK("audit", "receipt", old.String()))), 1, "no worker has signed")
	expect(t, r.Run("worker", require...), 1, "workers on host1 do not sign")

	honest := r.endorsedKey(r.key, "host1")
	r.signer = honest
	r.OK("worker", require...)
	expect(t, r.Run("worker", require...), 0, "required already")
	if _, err := r.db.Heartbeat(t.Context(), store.Worker{ID: job.NewID(), Host: "old", Slots: 1}, testenv.Patience); err == nil || !strings.Contains(err.Error(), "ledger.worker_key") {
		t.Fatalf("a worker without a key: %v", err)
	}

	// Every honest way for an attempt to end.
	eventful := r.eventful("carol")
	erased := r.eventful("dave")
	r.OK("audit", "erase", erased.String(), "--reason", "asked")
	graded := r.start(r.submit(job.Job{Runtime: "bash", Code: "cat", Tests: []job.Test{{Stdin: "1", Expected: "1"}}}))
	r.report(graded, store.Report{Outcome: &job.Outcome{Status: job.Error, Message: "no box"}})
	cancelled := r.start(r.submit(job.Job{Cmd: "ends as it is cancelled"}))
	_, err := r.db.Cancel(t.Context(), "bob", []job.ID{cancelled.ID, r.submit(job.Job{Cmd: "never starts"})})
	testenv.Must(t, err)
	r.report(cancelled, store.Report{Outcome: &job.Outcome{Status: job.TimedOut, Limit: job.LimitWall}, Files: map[string]string{"out": "x"}})
	reaped, silent := r.start(r.submit(job.Job{Cmd: "reaped", Attempts: 1})), r.start(r.submit(job.Job{Cmd: "silent", Attempts: 1}))
	r.report(reaped, store.Report{Output: wrote("last words")})
	r.exec("SELECT sandtrail.lose(l, 'its worker is gone', true) FROM sandtrail.live l WHERE job_id IN ($1, $2)", reaped.ID, silent.ID)
	r.report(r.start(r.submit(job.Job{Cmd: "running"})), store.Report{Output: wrote("so far")})
	report, found := r.problems(nil)
	equal(t, "problems of honest runs", found, "[]")
	equal(t, "the runs", report.Runs, ledger.RunCounts{Signed: 8, Unsigned: 1, Unconfirmed: 1})
	for _, id := range []job.ID{eventful, erased} {
		expect(t, r.Run("audit", "verify", "--signed", "--receipt", tempFile(t, r.OK("audit", "receipt", id.String()))), 0, "2 signed by their workers")
	}
	expect(t, r.Run("audit", "verify", "--receipt", tempFile(t, strings.Replace(r.OK("audit", "receipt", eventful.String()), "host host1", "host host2", 1))), 1, "no trusted key endorses")

	// Once the new key has signed, an auditor needs no other.
	public := strings.TrimSpace(r.OK("worker", "keys", "ledger", "rotate"))
	r.seal()
	expect(t, r.Run("audit", "verify", "--public-key", public), 0, "8 signed")

	// A superuser writes each of these before the honest sealer sees it, so the log itself is sound.
	ownLedgerKey, _, _ := newKey(t)
	stolen := *r.endorsedKey(r.key, "host2")
	stolen.Host = "host1"
	rewrite := func(id job.ID, from, to string) {
		r.exec("UPDATE sandtrail.events SET body = convert_to(replace(convert_from(body, 'UTF8'), $2, $3), 'UTF8') WHERE job_id = $1", id, from, to)
	}
	forgeries := map[job.ID]string{}
	for _, c := range []struct {
		signer *store.WorkerKey
		forge  func(job.ID)
		text   string
	}{
		{nil, func(id job.ID) { r.finish(id, "made up") }, "no worker has signed its attempt 1"},
		{nil, func(id job.ID) { r.OK("audit", "erase", r.finish(id).String(), "--reason", "to hide it") }, "no worker has signed its attempt 1"},
		{nil, func(id job.ID) { r.report(r.start(id), store.Report{Output: wrote("made up")}) }, "no worker has signed its attempt 1"},
		{nil, func(id job.ID) {
			r.report(r.start(id), store.Report{Packages: []store.Package{{Name: "made-up", Version: "1"}}, Loss: &store.Loss{Spend: true}})
		}, "no worker has signed its attempt 1"},
		{nil, func(id job.ID) {
			r.exec(`SELECT sandtrail.end_job(l, '{"status": "succeeded"}') FROM sandtrail.live l WHERE job_id = $1`, id)
		}, "no worker has signed its result"},
		{r.endorsedKey(ownLedgerKey, "host1"), func(id job.ID) { r.finish(id) }, "its attempt 1 is signed with the key"},
		{&stolen, func(id job.ID) { r.finish(id) }, "its attempt 1 is signed with the key"},
		{honest, func(id job.ID) {
			r.exec("UPDATE sandtrail.results SET exit_code = 7 WHERE job_id = $1", r.finish(id))
			rewrite(id, `"exit_code": 0`, `"exit_code": 7`)
		}, "its attempt 1 is not what its worker signed"},
		{honest, func(id job.ID) {
			r.exec("UPDATE sandtrail.executions SET image_digest = replace(image_digest, 'abab', 'cdcd') WHERE job_id = $1", r.finish(id))
			rewrite(id, "abababab", "cdcdcdcd")
		}, "its attempt 1 is not what its worker signed"},
		{honest, func(id job.ID) {
			a := r.start(id)
			r.report(a, store.Report{})
			r.exec(`SELECT sandtrail.end_job(l, '{"status": "succeeded"}') FROM sandtrail.live l WHERE job_id = $1`, id)
		}, "its attempt 1 is not what its worker signed"},
		{honest, func(id job.ID) {
			a := r.start(id)
			r.report(a, store.Report{Output: wrote("true")})
			signature := testenv.Query[string](t, r.db, "SELECT signature::text FROM sandtrail.live WHERE job_id = $1", id)
			a.SignWith(nil)
			r.report(a, store.Report{Output: wrote("made up")})
			r.exec("UPDATE sandtrail.live SET signature = $2 WHERE job_id = $1", id, signature)
		}, "the code, input or output of its attempt 1 is not what its worker signed"},
	} {
		id := r.submit(job.Job{Cmd: "never ran", Attempts: 1})
		r.signer, forgeries[id] = c.signer, c.text
		c.forge(id)
	}
	r.exec("UPDATE sandtrail.fleet SET signatures_required = false")
	report, found = r.problems(nil)
	for id, text := range forgeries {
		if !strings.Contains(found, fmt.Sprintf("job %s: %s", id, text)) {
			t.Errorf("%q is not said of job %s: %s", text, id, found)
		}
	}
	equal(t, "the number of problems", report.ProblemCount, int64(len(forgeries)))
	r.exec("UPDATE sandtrail.events SET kind = 'x' WHERE kind = 'signatures_required'")
	expect(t, r.Run("audit", "verify"), 1, "hides that signatures are required")
}

func TestWorkersSignAndAskWitnesses(t *testing.T) {
	t.Parallel()
	_, _, variables := newKey(t)
	f := testenv.NewFleet(t, variables...)
	steady, flaky := testenv.StartWitness(t, "witness.test/steady"), testenv.StartWitness(t, "witness.test/flaky")
	steady.Follow(f.Shell)
	flaky.Follow(f.Shell)
	flaky.Down.Store(true)
	f.OK("worker", "keys", "ledger", "require-signatures")
	workerKey := filepath.Join(t.TempDir(), "worker.key")
	f.OK("worker", "keys", "ledger", "endorse", "--host", "runner", workerKey)
	expect(t, f.Run("worker", "keys", "ledger", "endorse", "--host", "runner", workerKey), 1, "exists")

	as := func(role string) testenv.Shell {
		return f.With("SANDTRAIL_DATABASE_URL=" + testenv.Login(t, f.Store, f.DatabaseURL, role))
	}
	workers := as("worker")
	runners := workers.With("SANDTRAIL_LEDGER_KEY=", "SANDTRAIL_LEDGER_WORKER_KEY="+workerKey)
	expect(t, runners.With("SANDTRAIL_LEDGER_WORKER_KEY=").Run("worker", "run", "--slots", "1"), 1, "requires workers to sign")
	expect(t, runners.Run("worker", "run", "--host", "other"), 1, `endorsed for the host "runner"`)
	expect(t, workers.With("SANDTRAIL_LEDGER_WITNESSES="+steady.URL).Run("worker", "run"), 1, "ledger.witnesses[0]", "a URL and a key")
	expect(t, workers.With("SANDTRAIL_LEDGER_WITNESSES="+steady.URL+" key").Run("worker", "run"), 1, "ledger.witnesses[0].key")
	config := fmt.Sprintf("ledger:\n  witnesses:\n    - {url: %q, key: %q}\n    - {url: %q, key: %q}\n", steady.URL, steady.Key, flaky.URL, flaky.Key)
	sealer := workers.With("SANDTRAIL_CONFIG="+tempFile(t, config)).Worker("run", "--slots", "0", "--metrics-listen", "127.0.0.1:0")
	runner := runners.Worker("run", "--host", "runner", "--slots", "2")
	awaitMetric := func(line string) {
		t.Helper()
		testenv.Await(t, line, func() bool { return strings.Contains(scrape(t, testenv.ListeningPort(sealer.Pid())), line) })
	}

	quiet := f.Submit(job.Job{Cmd: "sleep 1000", Attempts: 1})
	quick := f.Do(job.Job{Cmd: "echo quick"})
	equal(t, "a job while a witness is down", quick.Status, job.Succeeded)
	f.Do(job.Job{Cmd: "echo x > out; exit 3", Outputs: []string{"out"}})
	sealer.AwaitStderr("a witness does not cosign")
	awaitMetric(`sandtrail_witness_up{witness="witness.test/flaky"} 0`)
	awaitMetric(`sandtrail_witness_up{witness="witness.test/steady"} 1`)
	testenv.Await(t, "the signature of a silent job's start", func() bool {
		return testenv.Query[bool](t, f.Store, "SELECT signature IS NOT NULL FROM sandtrail.live WHERE job_id = $1", quiet)
	})
	f.OK("enqueue", "cancel", quiet.String())
	f.Result(quiet)
	runner.Signal(syscall.SIGTERM)
	runner.Wait()
	reader := as("reader")
	expect(t, reader.Run("audit", "verify", "--witness", flaky.Key), 1, "witness.test/flaky has not cosigned")

	flaky.Down.Store(false)
	awaitMetric(`sandtrail_witness_up{witness="witness.test/flaky"} 1`)
	manifest := filepath.Join(t.TempDir(), "manifest")
	rows := as("auditor").OK("audit", "export", "--manifest", manifest)
	testenv.Await(t, "both witnesses", func() bool {
		return testenv.Query[bool](t, f.Store, `SELECT count(DISTINCT witness) = 2 FROM sandtrail.cosignatures WHERE size = (SELECT count(*) FROM sandtrail.events)`)
	})
	both := []string{"verify", "--witness", steady.Key, "--witness", flaky.Key}
	expect(t, reader.Run("audit", append(both, "--signed")...), 0, "3 signed by their workers, 0 unsigned", "Witness witness.test/flaky: cosigned")
	receipt := tempFile(t, as("auditor").OK("audit", "receipt", "--no-content", quick.ID.String()))
	expect(t, reader.Run("audit", append(both, "--signed", "--receipt", receipt)...), 0, "by witness.test/steady", "no event up to its end is left out")
	// The manifest waited for the witnesses, but only for some seconds.
	if out := reader.Run("audit", append(both, "--export", tempFile(t, rows), "--manifest", manifest)...); strings.Count(readFile(t, manifest), `"witness"`) == 2 {
		expect(t, out, 0, "by witness.test/flaky")
	} else {
		expect(t, out, 1, "no cosignature")
	}
}

func scrape(t *testing.T, port uint64) string {
	t.Helper()
	if port == 0 {
		return ""
	}
	request, err := http.NewRequestWithContext(context.WithoutCancel(t.Context()), http.MethodGet, fmt.Sprintf("http://127.0.0.1:%d/metrics", port), nil)
	testenv.Must(t, err)
	response, err := http.DefaultClient.Do(request)
	testenv.Must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	testenv.Must(t, err)
	return string(text)
}
