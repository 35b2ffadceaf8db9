package audit_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/note"

	"github.com/sandtrail/sandtrail/internal/audit/ledger"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// postgres runs one of Postgres's client programs.
func postgres(t testing.TB, stdin, name string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), name, args...)
	command.Stdin, command.Stderr = strings.NewReader(stdin), os.Stderr
	out, err := command.Output()
	testenv.Must(t, err)
	return string(out)
}

func (r *record) dump() string {
	r.T.Helper()
	return postgres(r.T, "", "pg_dump", testenv.WithoutPooler(r.T, r.url))
}

func (r *record) restore(dump string) *record {
	r.T.Helper()
	url := testenv.EmptyDatabase(r.T)
	postgres(r.T, dump, "psql", "--no-psqlrc", "--set", "ON_ERROR_STOP=1", testenv.WithoutPooler(r.T, url))
	return r.on(url)
}

func TestRestoredBackup(t *testing.T) {
	t.Parallel()
	r := newRecord(t)
	r.finish(r.submit(job.Job{Cmd: "old"}))
	r.seal()
	backup := r.dump()
	expect(t, r.restore(backup).Run("audit", "verify"), 0)
	expect(t, r.Run("worker", "keys", "ledger", "restart", "--reason", "none"), 1, "nothing to abandon")

	r.finish(r.submit(job.Job{Cmd: "lost"}))
	r.seal()
	cursor, kept := filepath.Join(t.TempDir(), "cursor"), readFile(t, r.folder, "latest.checkpoint")
	abandoned := strings.Join(strings.Split(kept, "\n")[:3], " ")
	r.OK("audit", "export", "--cursor", cursor)

	r = r.restore(backup)
	expect(t, r.Run("audit", "verify"), 1, "an older backup was restored")
	expect(t, r.With("SANDTRAIL_LEDGER_CHECKPOINTS=").Run("audit", "verify"), 0, "a rollback would not show")
	expect(t, r.Run("audit", "verify", "--checkpoint", tempFile(t, "\uFEFF"+strings.ReplaceAll(kept, "\n", "\r\n")+"\r\n")), 1, "an older backup")
	// The log must stay unsigned also once it has grown past the checkpoint.
	var id job.ID
	for range 2 {
		id = r.finish(r.submit(job.Job{Cmd: "new"}))
		if err := r.sealer.Seal(t.Context()); !errors.Is(err, ledger.ErrDiverged) {
			t.Fatalf("the sealer went on: %v", err)
		}
	}

	expect(t, r.Run("worker", "keys", "ledger", "restart", "--reason", "disk failure"), 0, abandoned)
	r.finish(r.submit(job.Job{Cmd: "later"}))
	r.seal()
	expect(t, r.Run("audit", "verify"), 1, "Break 1", abandoned)
	expect(t, r.Run("audit", "verify", "--accept-breaks", "1", "--checkpoint", tempFile(t, kept)), 0, "Break 1", abandoned, " 0 not sealed")
	expect(t, r.Run("audit", "verify", "--receipt", tempFile(t, r.OK("audit", "receipt", id.String()))), 0, abandoned)
	expect(t, r.Run("audit", "export", "--cursor", cursor), 1, "not in this log")
	equal(t, "restarts", r.count("audit.events WHERE kind = 'restarted' AND actor = 'officer' AND reason = 'disk failure'"), 1)

	r = r.restore(backup)
	expect(t, r.Run("audit", "verify", "--accept-breaks", "1"), 1, "the database lacks the checkpoint")
	r.OK("worker", "keys", "ledger", "restart", "--reason", "again")
	expect(t, r.Run("audit", "verify", "--accept-breaks", "1"), 1, "Break 1", abandoned, "Break 2")
}

func TestSealerRemembersWithoutAFolder(t *testing.T) {
	t.Parallel()
	r := newRecord(t)
	r.folder = ""
	r.sealer = r.newSealer()
	r.submit(job.Job{Cmd: "true"})
	r.seal()
	r.exec("TRUNCATE sandtrail.leaves, sandtrail.checkpoints, sandtrail.events")
	if err := r.sealer.Seal(t.Context()); !errors.Is(err, ledger.ErrDiverged) {
		t.Fatalf("the sealer went on: %v", err)
	}
}

func TestLateCommitIsSealed(t *testing.T) {
	t.Parallel()
	r := newRecord(t)
	tx, err := r.db.DB().Begin(t.Context())
	testenv.Must(t, err)
	defer tx.Rollback(t.Context())
	// The open transaction also has the sealers' lock, for which no writer may wait.
	_, err = tx.Exec(t.Context(), `SELECT sandtrail.record_export('jobs', NULL, 'slow'), pg_advisory_lock(1398030341, 0)`)
	testenv.Must(t, err)
	r.finish(r.submit(job.Job{Cmd: "true"}))
	r.seal()
	equal(t, "sealed under another's lock", r.count("sandtrail.leaves"), 0)
	_, err = tx.Exec(t.Context(), "SELECT pg_advisory_unlock_all()")
	testenv.Must(t, err)
	r.seal()
	testenv.Must(t, tx.Commit(t.Context()))
	expect(t, r.Run("audit", "verify"), 0, "4 events", "1 not sealed yet")
	r.seal()
	equal(t, "the late event's index", testenv.Query[int](t, r.db, "SELECT log_index FROM audit.events WHERE kind = 'exported'"), 3)
}

func TestKeys(t *testing.T) {
	t.Parallel()
	r := newRecord(t)
	expect(t, r.With("SANDTRAIL_LEDGER_CHECKPOINTS=").Run("audit", "verify"), 2, "no checkpoint has been signed")
	id := r.finish(r.submit(job.Job{Cmd: "true"}))
	r.seal()
	receipt, old := tempFile(t, r.OK("audit", "receipt", id.String())), r.OK("worker", "keys", "ledger", "show")
	stale := *r
	stale.key, stale.folder = tempFile(t, readFile(t, r.key)), ""

	expect(t, r.Run("worker", "keys", "ledger", "create"), 1, "already exists")
	public := strings.TrimSpace(r.OK("worker", "keys", "ledger", "rotate"))
	r.seal()
	expect(t, r.Run("audit", "verify"), 0)
	expect(t, r.Run("audit", "verify", "--public-key", public), 0)
	expect(t, r.Run("audit", "verify", "--receipt", receipt), 0)
	expect(t, r.Run("audit", "verify", "--public-key", old), 2, "not signed by a trusted key")
	if err := stale.newSealer().Seal(t.Context()); err == nil || !strings.Contains(err.Error(), "rotated") {
		t.Fatalf("a sealer with the old key: %v", err)
	}
	expect(t, r.With("SANDTRAIL_LEDGER_PUBLIC_KEY=").Run("audit", "verify"), 2, "--public-key")
	expect(t, r.Run("audit", "verify", "--public-key", r.key), 2, "holds a private key")
	expect(t, r.Run("audit", "verify", "--checkpoint", r.key+".missing"), 2, "no such file")

	verifier, err := note.NewVerifier(public)
	testenv.Must(t, err)
	signed, err := note.Open([]byte(readFile(t, r.folder, "latest.checkpoint")), note.VerifierList(verifier))
	testenv.Must(t, err)
	equal(t, "the checkpoint's size", strings.Split(signed.Text, "\n")[1], "5") // The job, the rotation, and the first use.
	info, err := os.Stat(r.key)
	testenv.Must(t, err)
	equal(t, "the key's mode", info.Mode().Perm(), 0o600)
}

// lockView makes the readers of a view wait. Unlike LOCK, it leaves the view's tables free.
func (r *record) lockView(view string) (release func()) {
	r.T.Helper()
	tx, err := r.db.DB().Begin(r.T.Context())
	testenv.Must(r.T, err)
	release = func() { _ = tx.Rollback(context.Background()) }
	r.T.Cleanup(release)
	_, err = tx.Exec(r.T.Context(), "ALTER VIEW "+view+" SET (security_barrier = false)")
	testenv.Must(r.T, err)
	return release
}

// The record here also spans several pages of verification and several batches of sealing.
func TestNoFalseAlarmWhileBusy(t *testing.T) {
	t.Parallel()
	r := newRecord(t)
	var log strings.Builder
	logger := slog.New(slog.NewTextHandler(&log, nil))
	stops := []func(){r.newSealer().Start(t.Context(), logger), r.newSealer().Start(t.Context(), logger)}
	const jobs = 1800
	_, err := r.db.Submit(t.Context(), store.Origin{Tenant: "bulk", Actor: "alice"}, func(yield func(store.Submission, error) bool) {
		for i := 0; i < jobs && yield(store.Submission{Job: job.Job{Cmd: "true", CodeSHA256: strings.Repeat("0", 64)}}, nil); {
			i++
		}
	})
	testenv.Must(t, err)
	r.eventful("first")
	// Verify reads these views in this order: before the log, with the jobs, and at its end.
	for round, view := range []string{"audit.output_chunks", "audit.executions", "audit.code"} {
		release := r.lockView(view)
		events := r.count("audit.events")
		verify := r.Start("audit", "verify")
		testenv.Await(t, "verify to wait for "+view, func() bool {
			return r.count(`pg_locks JOIN pg_database d ON d.oid = database
				WHERE datname = current_database() AND relation = $1::text::regclass AND NOT granted`, view) > 0
		})
		// In the middle of the check, one job is purged, another runs, and all of that is sealed.
		expect(t, r.Run("audit", "purge", "--older-than", "0s", "--tenant", "default"), 0, "1 purged")
		r.eventful(fmt.Sprint("job", round))
		testenv.Await(t, "the sealers", func() bool { return r.count("audit.events WHERE log_index IS NULL") == 0 })
		release()
		expect(t, verify.Wait(), 0, fmt.Sprintf("The record is whole: %d events", events))
	}
	for _, stop := range stops {
		stop()
	}
	if strings.Contains(log.String(), ledger.ErrDiverged.Error()) {
		t.Fatal(log.String())
	}
	r.seal()
	expect(t, r.Run("audit", "verify"), 0, fmt.Sprintf("%d events", r.count("audit.events")), " 0 not sealed")
}

func TestReceipt(t *testing.T) {
	t.Parallel()
	r := newRecord(t)
	other, id := r.finish(r.submit(job.Job{Cmd: "other"})), r.eventful("mallory")
	r.seal()
	receipt := r.OK("audit", "receipt", id.String())
	outsider := testenv.NewShell(t)
	check := func(receipt string) testenv.Output {
		return outsider.Run("audit", "verify", "--receipt", tempFile(t, receipt), "--public-key", ledger.PublicFile(r.key))
	}
	expect(t, check(receipt), 0, id.String(), "failed", "mallory", "as recorded")
	expect(t, check(r.OK("audit", "receipt", "--no-content", id.String())), 0, "left out")
	for old, forged := range map[string]string{
		`\"status\": \"failed\"`: `\"status\": \"succeeded\"`, `\"actor\": \"mallory\"`: `\"actor\": \"bob\"`,
		`"data_base64":"c2Vjb25kIA=="`: `"data_base64":"U2Vjb25kIA=="`, "ZWNobyBtYWxsb3J5": "ZWNobyBNYWxsb3J5", `\"NAME\"`: `\"GAME\"`,
		`"job_id":"` + id.String(): `"job_id":"` + other.String(), `"log_index":3`: `"log_index":2`, "sandtrail/v1/": "sandtrail/v2/",
	} {
		if !strings.Contains(receipt, old) {
			t.Fatalf("%s is not in %s", old, receipt)
		}
		expect(t, check(strings.Replace(receipt, old, forged, 1)), 1, "does not hold")
	}
	expect(t, check(strings.Replace(receipt, "{", `{"status":"succeeded",`, 1)), 2, "unknown field")
	expect(t, check(receipt[:100]), 2, "not a receipt")
	expect(t, r.Run("audit", "receipt", r.submit(job.Job{Cmd: "queued"}).String()), 1, "has not ended")

	r.OK("audit", "erase", id.String(), "--reason", "request")
	r.seal()
	expect(t, check(r.OK("audit", "receipt", id.String())), 0, "erased")
}
