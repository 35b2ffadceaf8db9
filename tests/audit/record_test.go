// Package audit_test tries the audit record through the commands, on real Postgres.
package audit_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandtrail/sandtrail/internal/audit/ledger"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// record is a database whose jobs the test itself claims, reports on and seals, as a worker would.
type record struct {
	testenv.Shell
	url, key, folder string
	db               *store.Store
	sealer           *ledger.Sealer
	worker           job.ID
	// signer, if set, signs the attempts that start.
	signer *store.WorkerKey
}

// newKey returns a key's file, a folder for checkpoints, and the variables that name them.
func newKey(t *testing.T) (key, folder string, variables []string) {
	t.Helper()
	key, folder = filepath.Join(t.TempDir(), "ledger.key"), t.TempDir()
	_, err := ledger.CreateKey(key)
	testenv.Must(t, err)
	return key, folder, []string{
		"SANDTRAIL_LEDGER_KEY=" + key, "SANDTRAIL_LEDGER_PUBLIC_KEY=" + ledger.PublicFile(key), "SANDTRAIL_LEDGER_CHECKPOINTS=" + folder,
	}
}

func newRecord(t *testing.T) *record {
	t.Helper()
	key, folder, variables := newKey(t)
	r := &record{Shell: testenv.NewShell(t, append(variables, "SANDTRAIL_ACTOR=officer")...), key: key, folder: folder}
	return r.on(testenv.Database(t))
}

// on returns the record of another database, with the same key and folder.
func (r record) on(url string) *record {
	r.T.Helper()
	r.Shell, r.url, r.db, r.worker = r.With("SANDTRAIL_DATABASE_URL="+url), url, testenv.Store(r.T, url), job.NewID()
	r.sealer = r.newSealer()
	_, err := r.db.Heartbeat(r.T.Context(), store.Worker{ID: r.worker, Host: "host1", Backend: "docker", Slots: 100, Memory: job.GiB}, time.Hour)
	testenv.Must(r.T, err)
	return &r
}

func (r *record) newSealer() *ledger.Sealer {
	r.T.Helper()
	sealer, err := ledger.NewSealer(r.db, r.key, r.folder)
	testenv.Must(r.T, err)
	return sealer
}

func (r *record) seal() { r.T.Helper(); testenv.Must(r.T, r.sealer.Seal(r.T.Context())) }

func (r *record) exec(sql string, args ...any) {
	r.T.Helper()
	_, err := r.db.DB().Exec(r.T.Context(), sql, args...)
	testenv.Must(r.T, err)
}

func (r *record) count(sql string, args ...any) int {
	r.T.Helper()
	return testenv.Query[int](r.T, r.db, "SELECT count(*) FROM "+sql, args...)
}

func (r *record) submitAs(tenant, actor string, s store.Submission) job.ID {
	r.T.Helper()
	accepted, err := r.db.Submit(r.T.Context(), store.Origin{Tenant: tenant, Actor: actor}, func(yield func(store.Submission, error) bool) { yield(s, nil) })
	testenv.Must(r.T, err)
	return accepted[0].ID
}

func (r *record) submit(j job.Job) job.ID {
	r.T.Helper()
	return r.submitAs("default", "alice", store.Submission{Job: j})
}

func (r *record) start(id job.ID) *store.Attempt {
	r.T.Helper()
	grant, err := r.db.Claim(r.T.Context(), &store.Claim{Worker: r.worker, Delivered: id, Decide: func(context.Context, store.Requirements) (store.Admission, error) {
		return store.Admission{Answer: store.Run, ImageDigest: "sha256:" + strings.Repeat("ab", 32), Limits: job.Limits{CPUs: 0.5}, Memory: job.MiB}, nil
	}})
	testenv.Must(r.T, err)
	if grant.Attempt == nil || grant.Attempt.ID != id {
		r.T.Fatalf("job %s was not started: %+v", id, grant)
	}
	grant.Attempt.SignWith(r.signer)
	return grant.Attempt
}

func (r *record) report(a *store.Attempt, report store.Report) {
	r.T.Helper()
	ctx, cancel := context.WithTimeout(r.T.Context(), testenv.Patience)
	defer cancel()
	testenv.Must(r.T, r.db.Report(ctx, a, report))
}

func wrote(pieces ...string) (events []job.Event) {
	for _, piece := range pieces {
		events = append(events, job.Event{Time: time.Now(), Phase: job.PhaseRun, Stream: job.Stdout, Data: []byte(piece)})
	}
	return events
}

func (r *record) finish(id job.ID, output ...string) job.ID {
	r.T.Helper()
	r.report(r.start(id), store.Report{Output: wrote(output...), Outcome: &job.Outcome{Status: job.Succeeded, ExitCode: new(0), Usage: &job.Usage{CPUMS: 3}}})
	return id
}

// eventful runs a job that is lost once and then fails. All that its caller and program supply holds mark.
func (r *record) eventful(mark string) job.ID {
	r.T.Helper()
	id := r.submitAs("default", mark, store.Submission{Job: job.Job{
		Runtime: mark, Code: "echo " + mark, FileName: mark + ".sh", Stdin: mark, Args: []string{mark}, Env: map[string]string{"NAME": mark},
		Key: mark, Labels: map[string]string{"who": mark, "odd": "\"é<\\ "},
	}})
	r.report(r.start(id), store.Report{Output: wrote("first " + mark), Loss: &store.Loss{Reason: mark, Spend: true}})
	r.report(r.start(id), store.Report{
		Output:   wrote("second ", mark, "\x00\xff\n"),
		Security: []job.SecurityEvent{{Type: job.LimitExceeded, Time: time.Now(), Reason: mark}},
		Outcome:  &job.Outcome{Status: job.Failed, ExitCode: new(3), Message: mark, Usage: &job.Usage{WallMS: 5, CPUMS: 4, MemoryBytes: 1 << 20}},
	})
	return id
}

// expect checks a command's exit code, and that it said each of texts.
func expect(t testing.TB, out testenv.Output, code int, texts ...string) {
	t.Helper()
	if out.Code != code {
		t.Fatalf("exit %d, want %d:\n%s%s", out.Code, code, out.Stdout, out.Stderr)
	}
	for _, text := range texts {
		if !strings.Contains(out.Stdout+out.Stderr, text) {
			t.Fatalf("%q is missing from:\n%s%s", text, out.Stdout, out.Stderr)
		}
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func decodeLines[T any](t testing.TB, text string) (values []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		var value T
		testenv.Must(t, json.Unmarshal([]byte(line), &value))
		values = append(values, value)
	}
	return values
}

func readFile(t testing.TB, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	testenv.Must(t, err)
	return string(data)
}

func tempFile(t testing.TB, text string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "file")
	testenv.Must(t, os.WriteFile(file, []byte(text), 0o600))
	return file
}
