package audit_test

import (
	"encoding/json"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandtrail/sandtrail/internal/audit/ledger"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

func TestReceiptLeavesNothingOut(t *testing.T) {
	t.Parallel()
	r := newRecord(t)
	busy := store.Report{
		Security: []job.SecurityEvent{{Type: job.LimitExceeded, Time: time.Now()}, {Type: job.LimitExceeded, Time: time.Now()}},
		Network:  []store.Connection{{Number: 1, Destination: "example.test", Decision: "denied", OpenedAt: time.Now().Truncate(time.Second)}},
		Packages: []store.Package{{Name: "left-pad", Version: "1"}},
	}
	succeeded := store.Report{Outcome: &job.Outcome{Status: job.Succeeded}}
	// A job can end by a report, with its worker's next claims, by being cancelled, or by losing its last attempt.
	var ids []job.ID
	for _, end := range []func(*store.Attempt){
		func(a *store.Attempt) { r.report(a, succeeded) },
		func(a *store.Attempt) {
			_, _, err := r.db.Exchange(t.Context(), store.Worker{}, []*store.End{store.NewEnd(a, succeeded)}, nil)
			testenv.Must(t, err)
		},
		func(a *store.Attempt) {
			r.report(a, store.Report{Loss: &store.Loss{}})
			_, err := r.db.Cancel(t.Context(), "bob", []job.ID{a.ID})
			testenv.Must(t, err)
		},
		func(a *store.Attempt) { r.report(a, store.Report{Loss: &store.Loss{Spend: true}}) },
	} {
		a := r.start(r.submit(job.Job{Cmd: "true", Attempts: 1}))
		r.report(a, busy)
		r.exec("SELECT sandtrail.hold($1, true, 'officer', 'case')", []job.ID{a.ID})
		end(a)
		ids = append(ids, a.ID)
	}
	r.seal()
	trust, err := ledger.LoadTrustedKeys(ledger.PublicFile(r.key))
	testenv.Must(t, err)
	for _, id := range ids {
		whole, err := ledger.MakeReceipt(t.Context(), r.db, id, false)
		testenv.Must(t, err)
		verified, err := whole.Check(trust, ledger.Demands{})
		if err != nil || !verified.Complete || verified.Events < 8 {
			t.Fatalf("the whole receipt: %+v, %v", verified, err)
		}
		// Every other subset of its events fails.
		for subset := range 1<<len(whole.Events) - 1 {
			short := *whole
			short.Events = nil
			for i, e := range whole.Events {
				if subset>>i&1 == 1 {
					short.Events = append(short.Events, e)
				}
			}
			if _, err := short.Check(trust, ledger.Demands{}); err == nil {
				t.Fatalf("a receipt with only the events %b holds: %v", subset, whole.Events)
			}
		}
		whole.Events = slices.Delete(whole.Events, 2, 3)
		text, _ := json.Marshal(whole)
		expect(t, r.Run("audit", "verify", "--receipt", tempFile(t, string(text))), 1, "it had 2 security events before its end, and 1 of them are left out")
	}
}

func TestManifest(t *testing.T) {
	t.Parallel()
	r := newRecord(t)
	for _, who := range []string{"zoë", "zoë", "zoë", "yann"} {
		r.report(r.start(r.submit(job.Job{Cmd: "true", Labels: map[string]string{"who": who}})), store.Report{Outcome: &job.Outcome{Status: job.Failed, Message: "two \"lines\"\nhere"}})
	}
	defer r.sealer.Start(t.Context(), slog.New(slog.DiscardHandler))()
	file := filepath.Join(t.TempDir(), "manifest")
	outsider := testenv.NewShell(t, "SANDTRAIL_LEDGER_PUBLIC_KEY="+ledger.PublicFile(r.key))
	check := func(rows, manifest string) testenv.Output {
		return outsider.Run("audit", "verify", "--export", tempFile(t, rows), "--manifest", tempFile(t, manifest))
	}
	rows := r.OK("audit", "export", "--label", "who=zoë", "--status", "failed", "--manifest", file)
	manifest, lines := readFile(t, file), slices.Collect(strings.Lines(rows))
	expect(t, check(rows, "\uFEFF"+strings.ReplaceAll(manifest, ",\"", ",\r\n \"")), 0, "the 3 rows", `label {"who":"zoë"}`, `status ["failed"]`, "officer")
	equal(t, "events with a filter's value", r.count("audit.events WHERE job_id IS NULL AND position('zoë' IN convert_from(body || private, 'UTF8')) > 0"), 0)
	for changed, text := range map[string]string{
		lines[0] + lines[2]: "it has 2 rows, and 3 were exported", rows + lines[0]: "it has 4 rows", "": "it has 0 rows",
		lines[1] + lines[0] + lines[2]: "not the same ones", strings.Replace(rows, "failed", "succeeded", 1): "not the same ones",
		"\uFEFF" + strings.ReplaceAll(rows, "\n", "\r\n"): "other line ends",
	} {
		expect(t, check(changed, manifest), 1, text)
	}
	for old, forged := range map[string]string{
		`"rows":3`: `"rows":2`, "zoë": "yann", `"view":"jobs"`: `"view":"files"`, `"sha256":"`: `"sha256":"0`, "officer": "someone", `\"rows\": 3`: `\"rows\": 2`,
	} {
		if !strings.Contains(manifest, old) {
			t.Fatalf("%s is not in %s", old, manifest)
		}
		expect(t, check(rows, strings.Replace(manifest, old, forged, 1)), 1, "the manifest does not hold")
	}
	expect(t, check(rows, rows), 2, "not a manifest")
	expect(t, outsider.Run("audit", "verify", "--export", file), 2, "manifest")
	expect(t, r.Run("audit", "export", "--manifest", filepath.Join(file, "m")), 1, "--manifest")

	table := r.OK("audit", "export", "--format", "csv", "--manifest", file)
	expect(t, check(table, readFile(t, file)), 0, "the 4 rows")
	expect(t, check(rows, readFile(t, file)), 1)
	expect(t, check(r.OK("audit", "export", "--after", "10", "--event", "lost", "--manifest", file), readFile(t, file)), 0, "the 0 rows", "after 10")
	expect(t, r.Run("audit", "verify"), 0)
}

func TestResume(t *testing.T) {
	t.Parallel()
	r := newRecord(t).withoutFolder()
	file := filepath.Join(t.TempDir(), "verified")
	resume := func() testenv.Output { return r.Run("audit", "verify", "--resume", file) }
	r.signer = r.endorsedKey(r.key, "host1")
	r.OK("worker", "keys", "ledger", "require-signatures")
	old := r.finish(r.submit(job.Job{Cmd: "old"}))
	straddling := r.start(r.submit(job.Job{Cmd: "straddling"}))
	r.seal()
	expect(t, resume(), 0, "of 2 jobs checked")
	expect(t, resume(), 0, "of 0 jobs checked", "the first 6 events were verified before")
	expect(t, r.Run("audit", "verify", "--resume", tempFile(t, "sandtrail/v1\n6\n")), 2, "`audit verify --resume` wrote")

	// A run resumes at every size, since the tree has another shape at each.
	for range 10 {
		r.submit(job.Job{Cmd: "queued", CodeSHA256: strings.Repeat("0", 64)})
		progress, err := ledger.ReadProgress(file)
		testenv.Must(t, err)
		report, found := r.problems(&ledger.Options{Resume: progress})
		if found != "[]" || report.Jobs != 1 || report.ResumedAt != report.Checkpoint.Size-3 {
			t.Fatalf("%+v", report)
		}
		testenv.Must(t, report.SaveProgress(file))
	}
	r.report(straddling, store.Report{Output: wrote("late"), Outcome: &job.Outcome{Status: job.Succeeded}})
	r.seal()
	saved := readFile(t, file)
	for _, c := range []struct {
		job       job.ID
		sql, undo string
		code      int
		text      string
	}{
		{straddling.ID, "UPDATE sandtrail.jobs SET actor = 'bob' WHERE id = JOB", "UPDATE sandtrail.jobs SET actor = 'alice'", 1, "audit.jobs shows actor"},
		{straddling.ID, "UPDATE sandtrail.contents SET data = 'straggling' WHERE data = 'straddling'",
			"UPDATE sandtrail.contents SET data = 'straddling' WHERE data = 'straggling'", 1, "the content of its file"},
		{straddling.ID, "UPDATE sandtrail.leaves SET hashes = sha256(hashes) || hashes WHERE log_index = 31",
			"UPDATE sandtrail.leaves SET hashes = substr(hashes, 33) WHERE log_index = 31", 1, "log index 31"},
		// This is what a resumed run does not see.
		{old, "UPDATE sandtrail.jobs SET actor = 'bob' WHERE id = JOB", "UPDATE sandtrail.jobs SET actor = 'alice'", 0, "of 1 jobs checked"},
	} {
		r.exec(strings.ReplaceAll(c.sql, "JOB", "'"+c.job.String()+"'"))
		expect(t, resume(), c.code, c.text)
		equal(t, "whether the file moved on", readFile(t, file) != saved, c.code == 0)
		expect(t, r.Run("audit", "verify"), 1)
		r.exec(c.undo)
	}

	r.signer = nil
	forged := r.finish(r.submit(job.Job{Cmd: "never ran"}))
	r.exec("UPDATE sandtrail.events SET job_id = gen_random_uuid() WHERE kind = 'signatures_required'")
	r.seal()
	expect(t, resume(), 1, forged.String()+": no worker has signed")
	r.exec("UPDATE sandtrail.events SET body = body || ' '::bytea WHERE job_id = $1", old)
	r.sealAnew(0)
	expect(t, resume(), 1, "does not match the checkpoint in the file to resume from")
}
