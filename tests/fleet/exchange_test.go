package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
	"github.com/sandtrail/sandtrail/tests/fleet/fault"
)

// exchange plays a worker's turn: it commits the ends, and claims up to n jobs of every flow.
func exchange(ctx context.Context, db *store.Store, w store.Worker, ends []*store.End, n int) (started []*store.Attempt, err error) {
	flows, err := db.ListFlows(ctx, w, 100)
	if err != nil {
		return nil, err
	}
	claims := make([]store.FlowClaim, len(flows))
	for i, f := range flows {
		for claims[i].Flow = f; len(claims[i].Tokens) < n; {
			claims[i].Tokens = append(claims[i].Tokens, job.NewID())
		}
	}
	ended, grants, err := db.Exchange(ctx, w, ends, claims)
	if err == nil && len(ended) != len(ends) {
		err = fmt.Errorf("%d of %d ends were committed", len(ended), len(ends))
	}
	for _, grant := range grants {
		if started = append(started, grant.Started...); grant.State == store.FlowUnknown {
			_, admitErr := db.Admit(ctx, w.ID, grant.Question, admitAll)
			err = errors.Join(err, admitErr)
		}
	}
	return started, err
}

// As in TestOverlappingClaimsFillEachLimitExactly, no start is recorded until every claim is under way or has given way.
func TestOverlappingExchangesKeepEachLimit(t *testing.T) {
	t.Parallel()
	const workers = 4
	for name, limit := range map[string]struct {
		hosts, slots int
		tenantCap    *int32
		memory       job.Size
		want         int
	}{
		"slots":  {hosts: 1, slots: 3, memory: 8 * job.GiB, want: 3},
		"memory": {hosts: 1, slots: 8, memory: 1536 * job.MiB, want: 3},
		"tenant": {hosts: workers, slots: 2, tenantCap: new(int32(2)), memory: 8 * job.GiB, want: 2},
	} {
		t.Run(name, func(t *testing.T) {
			r := fault.NewRig(t)
			testenv.Must(t, r.Store.SetCaps(t.Context(), "default", store.Caps{MaxRunning: limit.tenantCap}))
			echoes(t, r.Client, 3*workers, job.Job{Limits: job.Limits{Memory: 512 * job.MiB}})
			turns := make([]func() ([]*store.Attempt, error), workers)
			for i := range turns {
				db, host := testenv.Store(t, r.DatabaseURL), fmt.Sprint("host", i%limit.hosts)
				w := store.Worker{ID: register(t, db, host, limit.slots, limit.memory), Host: host}
				turns[i] = func() ([]*store.Attempt, error) { return exchange(t.Context(), db, w, nil, 2) }
				_, err := turns[i]() // The first turn only admits the jobs.
				testenv.Must(t, err)
			}
			var claiming sync.WaitGroup
			defer claiming.Wait()
			release, answers := hold(r, "LOCK sandtrail.executions IN SHARE MODE"), make(chan int, workers)
			defer release()
			for _, turn := range turns {
				claiming.Go(func() {
					started, err := turn()
					if answers <- len(started); err != nil {
						t.Error(err)
					}
				})
			}
			testenv.Await(t, "every claim to wait or give way", func() bool {
				return len(answers)+testenv.Query[int](t, r.Store, "SELECT count(*)"+blocked, "start_jobs") == workers
			})
			release()
			started := 0
			for range workers {
				started += <-answers
			}
			if started != limit.want {
				t.Errorf("%d jobs started, want %d", started, limit.want)
			}
		})
	}
}

func printed(status job.Status, text string) store.Report {
	return store.Report{
		Outcome: &job.Outcome{Status: status, ExitCode: new(1), Message: "a message", Usage: &job.Usage{WallMS: 3, CPUMS: 2, MemoryBytes: 1}},
		Output:  []job.Event{{Time: time.Unix(1, 0), Phase: job.PhaseRun, Stream: job.Stdout, Data: []byte(text)}},
	}
}

// Half of the workers claim one job at a time, as those of the first release do.
func TestRacingExchangesAndClaimsKeepEveryLimit(t *testing.T) {
	t.Parallel()
	r := fault.NewRig(t)
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	testenv.Must(t, r.Store.SetCaps(ctx, "capped", store.Caps{MaxRunning: new(int32(2))}))
	for _, tenant := range []string{"capped", "free"} {
		for i, priority := range []job.Priority{job.High, job.Normal, job.Low} {
			echoes(t, r.Tenant(tenant), 60, job.Job{Priority: priority, Limits: job.Limits{Memory: 128 * job.MiB << i}})
		}
	}
	var workers sync.WaitGroup
	for seed := range 8 {
		db, host := testenv.Store(t, r.DatabaseURL), fmt.Sprint("host", seed%2)
		w, random := store.Worker{ID: register(t, db, host, 3, job.GiB), Host: host}, rand.New(rand.NewPCG(uint64(seed), 0))
		var ends []*store.End
		turn := func() error {
			started, err := exchange(ctx, db, w, ends, 1+random.IntN(3))
			ends = nil
			for _, a := range started {
				ends = append(ends, store.NewEnd(a, printed(job.Failed, "x")))
			}
			return err
		}
		if seed >= 4 {
			turn = func() error { return playTurn(ctx, db, newClaim(w.ID, job.ID{}), random) }
		}
		workers.Go(func() {
			for more := true; more; {
				if err := errors.Join(turn(), db.DB().QueryRow(ctx, "SELECT EXISTS (SELECT FROM sandtrail.live)").Scan(&more)); err != nil {
					t.Error(err)
					cancel()
					return
				}
			}
		})
	}
	workers.Wait()

	fault.CheckRecord(t, r.Store)
	for _, host := range []string{"host0", "host1"} {
		if jobs, memory := fault.Peak(t, r.Store, "host", host); jobs > 3 || memory > job.GiB {
			t.Errorf("%s ran %d jobs and %v at once", host, jobs, memory)
		}
	}
	if jobs, _ := fault.Peak(t, r.Store, "tenant", "capped"); jobs > 2 {
		t.Errorf("the tenant ran %d jobs at once", jobs)
	}
}

func TestBothWaysOfEndingAJobLeaveTheSameRecord(t *testing.T) {
	t.Parallel()
	r := fault.NewRig(t)
	w := store.Worker{ID: register(t, r.Store, "a", 2, 8*job.GiB), Host: "a"}
	ids := echoes(t, r.Client, 2, job.Job{})
	one, err := r.Store.Claim(t.Context(), newClaim(w.ID, job.ID{}))
	testenv.Must(t, err)
	other, err := exchange(t.Context(), r.Store, w, nil, 1)
	testenv.Must(t, err)
	testenv.Must(t, r.Store.Report(t.Context(), one.Attempt, printed(job.Failed, "text")))
	_, err = exchange(t.Context(), r.Store, w, []*store.End{store.NewEnd(other[0], printed(job.Failed, "text"))}, 1)
	testenv.Must(t, err)

	record := func(id job.ID) string {
		return testenv.Query[string](t, r.Store, `SELECT jsonb_build_array(
			(SELECT jsonb_agg(jsonb_build_array(kind, attempt, convert_from(body, 'UTF8')::jsonb - '{job,time,private}'::text[],
				convert_from(private, 'UTF8')) ORDER BY id) FROM sandtrail.events WHERE job_id = $1 AND kind <> 'submitted'),
			(SELECT to_jsonb(r) - '{job_id,finished_at}'::text[] FROM sandtrail.results r WHERE job_id = $1),
			(SELECT to_jsonb(e) - '{job_id,started_at}'::text[] FROM sandtrail.executions e WHERE job_id = $1),
			(SELECT to_jsonb(c) - 'job_id' FROM sandtrail.chunks c WHERE job_id = $1))::text`, id)
	}
	if first, second := record(ids[0]), record(ids[1]); first != second {
		t.Errorf("Report recorded\n%s\nand Exchange\n%s", first, second)
	}
	fault.CheckRecord(t, r.Store)
}
