package store_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// fixture plays producer and worker on one database.
type fixture struct {
	*store.Store
	t      *testing.T
	worker job.ID
}

func newFixture(t *testing.T) fixture {
	t.Parallel()
	d := fixture{testenv.Store(t, testenv.Database(t)), t, job.NewID()}
	_, err := d.Heartbeat(t.Context(), store.Worker{ID: d.worker, Host: "host", Slots: 100, Memory: job.GiB}, time.Hour)
	testenv.Must(t, err)
	return d
}

func all(jobs ...job.Job) iter.Seq2[store.Submission, error] {
	return func(yield func(store.Submission, error) bool) {
		for _, j := range jobs {
			if !yield(store.Submission{Job: j}, nil) {
				return
			}
		}
	}
}

func (d fixture) try(tenant string, jobs ...job.Job) ([]store.Accepted, error) {
	return d.Submit(d.t.Context(), store.Origin{Tenant: tenant, Actor: "tester"}, all(jobs...))
}

func (d fixture) submit(j job.Job) job.ID {
	accepted, err := d.try("tenant", j)
	testenv.Must(d.t, err)
	return accepted[0].ID
}

func (d fixture) newClaim(id job.ID) *store.Claim {
	return &store.Claim{Worker: d.worker, Delivered: id, Decide: func(context.Context, store.Requirements) (store.Admission, error) {
		return store.Admission{Answer: store.Run, ImageDigest: "sha256:image", Memory: job.MiB}, nil
	}}
}

func (d fixture) claim(id job.ID) *store.Attempt {
	grant, err := d.Claim(d.t.Context(), d.newClaim(id))
	testenv.Must(d.t, err)
	return grant.Attempt
}

func (d fixture) end(a *store.Attempt, status job.Status, output ...job.Event) {
	testenv.Must(d.t, d.Report(d.t.Context(), a, store.Report{Output: output, Outcome: &job.Outcome{Status: status}}))
}

func (d fixture) result(id job.ID) job.Result {
	for result, err := range d.Results(d.t.Context(), "", []job.ID{id}, false) {
		testenv.Must(d.t, err)
		return result
	}
	d.t.Fatal("no result")
	return job.Result{}
}

func stdout(data string) job.Event {
	return job.Event{Time: time.Now(), Phase: job.PhaseRun, Stream: job.Stdout, Data: []byte(data)}
}

func TestWorkersMayMigrateTogether(t *testing.T) {
	t.Parallel()
	url := testenv.EmptyDatabase(t)
	db := testenv.Store(t, url)
	if err := db.CheckSchema(t.Context()); err == nil || !strings.Contains(err.Error(), "worker migrate") {
		t.Errorf("before migrating: %v", err)
	}
	var workers sync.WaitGroup
	for range 4 {
		own := testenv.Store(t, url)
		workers.Go(func() {
			if err := own.Migrate(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	workers.Wait()
	testenv.Must(t, db.CheckSchema(t.Context()))
}

// Keys are matched by this hash, so it must be the same in every release.
func TestSpecHashNeverChanges(t *testing.T) {
	d := newFixture(t)
	id := d.submit(job.Job{
		Runtime: "python", Code: "print(1)", Args: []string{"<a>"}, Env: map[string]string{"B": "é", "A": ""}, Stdin: "\xff",
		Limits: job.Limits{Wall: job.Duration(time.Second), Memory: job.GiB}, Isolation: job.Fresh, Labels: map[string]string{"a": "b"},
	})
	const want = `{"v":1,"job":{"runtime":"python","args":["\u003ca\u003e"],"env":{"A":"","B":"é"},"limits":{"wall":"1s","memory":"1GiB"},` +
		`"isolation":"fresh","code":"d287bb7f9d15abdc5b6e98536263815744b6ef21c8f3c839fc434ca70d8efe99",` +
		`"stdin":"a8100ae6aa1940d0b663bb31cd466142ebbdbd5187131b92d93818987832eb89"}}`
	if got := testenv.Query[string](t, d.Store, "SELECT convert_from(spec, 'UTF8') FROM sandtrail.jobs"); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if hash := testenv.Query[string](t, d.Store, "SELECT encode(sha256(spec), 'hex') FROM sandtrail.jobs"); d.result(id).SpecSHA256 != hash {
		t.Error("spec_sha256 is not the hash of the spec")
	}
}

func TestKeys(t *testing.T) {
	d := newFixture(t)
	keyed := job.Job{Cmd: "true", Key: "k"}
	ids := make([]job.ID, 8)
	var producers sync.WaitGroup
	for i := range ids {
		producers.Go(func() {
			if accepted, err := d.try("tenant", keyed); err == nil {
				ids[i] = accepted[0].ID
			}
		})
	}
	producers.Wait()
	for _, id := range ids {
		if id.IsZero() || id != ids[0] {
			t.Fatalf("one key gave the ids %v", ids)
		}
	}
	_, err := d.try("tenant", job.Job{Cmd: "other"}, job.Job{Cmd: "false", Key: "k"})
	if refused, _ := errors.AsType[*store.SubmitError](err); !errors.Is(err, store.ErrKeyTaken) || refused.Position != 1 {
		t.Errorf("another job under the key: %v", err)
	}
	if other, err := d.try("other", keyed); err != nil || other[0].ID == ids[0] {
		t.Errorf("another tenant's key: %v, %v", other, err)
	}
	id := ids[0]
	for _, status := range []job.Status{job.Error, job.Cancelled, job.Failed} {
		d.end(d.claim(id), status)
		next := d.submit(keyed)
		if freed := next != id; freed != (status != job.Failed) {
			t.Errorf("after %s, key freed: %v", status, freed)
		}
		id = next
	}
}

func TestALargeSubmissionIsAllOrNothing(t *testing.T) {
	d := newFixture(t)
	jobs := make([]job.Job, 1200)
	for i := range jobs {
		jobs[i] = job.Job{Cmd: fmt.Sprint("echo ", i)}
	}
	_, err := d.try("tenant", append(jobs, job.Job{})...)
	if refused, ok := errors.AsType[*store.SubmitError](err); !ok || refused.Position != 1200 {
		t.Errorf("got %v", err)
	}
	const stored = "SELECT (SELECT count(*) FROM audit.jobs) + (SELECT count(*) FROM audit.contents)"
	if n := testenv.Query[int](t, d.Store, stored); n != 0 {
		t.Errorf("%d rows were left", n)
	}
	accepted, err := d.try("tenant", jobs...)
	testenv.Must(t, err)
	if got := d.claim(accepted[1100].ID).Job.Cmd; got != "echo 1100" {
		t.Errorf("the ids are out of order: got %q", got)
	}
}

func TestAClaimOrReportSentTwiceCountsOnce(t *testing.T) {
	d := newFixture(t)
	id := d.submit(job.Job{Cmd: "true"})
	claim := d.newClaim(id)
	first, err := d.Claim(t.Context(), claim)
	testenv.Must(t, err)
	again, err := d.Claim(t.Context(), claim)
	testenv.Must(t, err)
	if again.Attempt == nil || again.Attempt.Number != 1 || d.claim(id) != nil {
		t.Fatalf("the same claim gave %+v, or a second delivery ran", again.Attempt)
	}
	report := store.Report{Output: []job.Event{stdout("once")}}
	testenv.Must(t, errors.Join(d.Report(t.Context(), first.Attempt, report), d.Report(t.Context(), again.Attempt, report)))
	d.end(first.Attempt, job.Succeeded)
	if err := d.Report(t.Context(), again.Attempt, report); !errors.Is(err, store.ErrFenced) {
		t.Errorf("a report after the end: %v", err)
	}
	if got := d.result(id); got.Stdout != "once" || got.Attempt != 1 || d.claim(id) != nil {
		t.Errorf("got %+v", got)
	}
}

func TestCancelIsFinal(t *testing.T) {
	d := newFixture(t)
	queued, running := d.submit(job.Job{Cmd: "true"}), d.submit(job.Job{Cmd: "true"})
	attempt := d.claim(running)
	_, err := d.Cancel(t.Context(), "tester", []job.ID{queued, running})
	testenv.Must(t, err)
	d.end(attempt, job.Succeeded)
	if d.claim(queued) != nil || d.result(queued).Status != job.Cancelled || d.result(running).Status != job.Cancelled {
		t.Errorf("got %s and %s", d.result(queued).Status, d.result(running).Status)
	}
}

func TestTheResultShowsTheLastAttempt(t *testing.T) {
	d := newFixture(t)
	id := d.submit(job.Job{Cmd: "true"})
	lost := store.Report{Output: []job.Event{stdout("first")}, Loss: &store.Loss{Reason: "gone\x00", Spend: true}}
	testenv.Must(t, d.Report(t.Context(), d.claim(id), lost))
	d.end(d.claim(job.ID{}), job.Succeeded, stdout("second"))
	page, err := d.Events(t.Context(), "", id, 0)
	testenv.Must(t, err)
	if got := d.result(id); got.Stdout != "second" || got.Attempt != 2 || len(page.Events) != 2 || page.Events[1].Seq != 2 {
		t.Errorf("got %+v and %+v", got, page)
	}
	if got := testenv.Query[string](t, d.Store, "SELECT string_agg(status, ' ' ORDER BY attempt) FROM audit.executions"); got != "lost succeeded" {
		t.Errorf("got %q", got)
	}
	if _, err := d.Events(t.Context(), "other", id, 0); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("for another tenant: %v", err)
	}
}

func TestAlteredCodeDoesNotRun(t *testing.T) {
	d := newFixture(t)
	id := d.submit(job.Job{Cmd: "true"})
	testenv.Query[int](t, d.Store, "UPDATE sandtrail.contents SET data = 'false' RETURNING 1")
	if d.claim(id).Unreadable == nil {
		t.Error("code that does not have its hash was handed to a worker")
	}
}

func TestOutputIsCutOnlyAtCharacters(t *testing.T) {
	d := newFixture(t)
	const half = 512 << 10
	rapid.Check(t, func(t *rapid.T) {
		unit := rapid.StringN(1, 4, -1).Draw(t, "unit")
		size := rapid.SampledFrom([]int{10, 16 << 10, 2 * half, 2*half + 9}).Draw(t, "size")
		whole := strings.Repeat(unit, (size+rapid.IntRange(0, 9).Draw(t, "extra"))/len(unit))
		var pieces []job.Event
		for rest := whole; rest != ""; {
			n := min(len(rest), rapid.IntRange(size/5, size).Draw(t, "piece"))
			pieces, rest = append(pieces, stdout(rest[:n])), rest[n:]
		}
		id := d.submit(job.Job{Cmd: "true"})
		d.end(d.claim(id), job.Succeeded, pieces...)

		want, long := whole, len(whole) > 2*half
		if long {
			head, tail := half, len(whole)-half
			for !utf8.RuneStart(whole[head]) {
				head--
			}
			for !utf8.RuneStart(whole[tail]) {
				tail++
			}
			want = whole[:head] + whole[tail:]
		}
		if got := d.result(id); got.Stdout != want || got.Truncated != long || got.StdoutBase64 != nil {
			t.Fatalf("of %d bytes got %d, truncated %v; want %d", len(whole), len(got.Stdout), got.Truncated, len(want))
		}
	})
}
