package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
	"github.com/sandtrail/sandtrail/tests/fleet/fault"
)

// register adds a worker that is only a row, for the test to play.
func register(t testing.TB, db *store.Store, host string, slots int, memory job.Size) job.ID {
	t.Helper()
	w := store.Worker{ID: job.NewID(), Host: host, Slots: slots, Memory: memory}
	_, err := db.Heartbeat(t.Context(), w, time.Hour)
	testenv.Must(t, err)
	return w.ID
}

func newClaim(worker, delivered job.ID) *store.Claim {
	return &store.Claim{Worker: worker, Token: job.NewID(), Delivered: delivered, Decide: admitAll}
}

func admitAll(_ context.Context, needs store.Requirements) (store.Admission, error) {
	limits := needs.Limits.WithDefaults(job.Limits{})
	return store.Admission{Answer: store.Run, Limits: limits, Memory: limits.Memory}, nil
}

// A lock keeps any claim from recording its start until all of them are under way. Unless they take turns,
// each has by then seen that there is room.
func TestOverlappingClaimsFillEachLimitExactly(t *testing.T) {
	t.Parallel()
	const claims = 6
	for name, limit := range map[string]struct {
		hosts, slots, tenantCap int
		memory                  job.Size
		want                    int64
	}{
		"slots":  {hosts: 1, slots: 3, memory: 8 * job.GiB, want: 3},
		"memory": {hosts: 1, slots: claims, memory: job.GiB, want: 2},
		"tenant": {hosts: claims, slots: 1, tenantCap: 4, memory: 8 * job.GiB, want: 4},
	} {
		t.Run(name, func(t *testing.T) {
			r := fault.NewRig(t)
			ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
			defer cancel()
			if limit.tenantCap > 0 {
				testenv.Must(t, r.Store.SetCaps(ctx, "default", store.Caps{MaxRunning: new(int32(limit.tenantCap))}))
			}
			var (
				claiming sync.WaitGroup
				started  atomic.Int64
			)
			defer claiming.Wait()
			ids := echoes(t, r.Client, claims, job.Job{Limits: job.Limits{Memory: 512 * job.MiB}})
			release := hold(r, "LOCK sandtrail.executions IN SHARE MODE")
			defer release()
			for i, id := range ids {
				db := testenv.Store(t, r.DatabaseURL) // One Store would send the claims in one transaction.
				worker := register(t, db, fmt.Sprint("host", i%limit.hosts), limit.slots, limit.memory)
				claiming.Go(func() {
					if grant, err := db.Claim(ctx, newClaim(worker, id)); err != nil {
						t.Error(err)
					} else if grant.Attempt != nil {
						started.Add(1)
					}
				})
			}
			awaitSQL(r, "every claim to wait", "SELECT"+blocked+" HAVING count(*) = $2", "claim", claims)
			release()
			claiming.Wait()
			if started.Load() != limit.want {
				t.Errorf("%d jobs started, want %d", started.Load(), limit.want)
			}
		})
	}
}

// Workers claim, repeat, lose and end jobs as fast as they can, with no boxes to slow them down.
func TestRacingClaimsKeepEveryLimit(t *testing.T) {
	t.Parallel()
	r := fault.NewRig(t)
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	testenv.Must(t, r.Store.SetCaps(ctx, "capped", store.Caps{MaxRunning: new(int32(2))}))
	tasks := make(chan job.ID, 2000)
	for _, tenant := range []string{"capped", "free"} {
		c := r.Tenant(tenant)
		for i, priority := range []job.Priority{job.High, job.Normal, job.Low} {
			for _, id := range echoes(t, c, 60, job.Job{Priority: priority, Limits: job.Limits{Memory: 128 * job.MiB << i}}) {
				tasks <- id
				tasks <- id
			}
		}
	}
	close(tasks)

	var workers sync.WaitGroup
	for seed := range 4 {
		db := testenv.Store(t, r.DatabaseURL)
		worker := register(t, db, fmt.Sprint("host", seed%2), 3, job.GiB)
		for slot := range 3 {
			random := rand.New(rand.NewPCG(uint64(seed), uint64(slot)))
			workers.Go(func() {
				for more := true; more; {
					err := playTurn(ctx, db, newClaim(worker, <-tasks), random)
					if err = errors.Join(err, db.DB().QueryRow(ctx, "SELECT EXISTS (SELECT FROM sandtrail.live)").Scan(&more)); err != nil {
						t.Error(err)
						cancel()
						return
					}
				}
			})
		}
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

func playTurn(ctx context.Context, db *store.Store, claim *store.Claim, random *rand.Rand) error {
	grant, err := db.Claim(ctx, claim)
	if err != nil || grant.Attempt == nil {
		return err
	}
	a := grant.Attempt
	if again, err := db.Claim(ctx, claim); err != nil || again.Attempt == nil || again.Attempt.ID != a.ID || again.Attempt.Number != a.Number {
		return errors.Join(fmt.Errorf("the claim of %s, repeated, gave %+v", a.ID, again.Attempt), err)
	}
	report := store.Report{Output: []job.Event{{Time: time.Now(), Phase: job.PhaseRun, Stream: job.Stdout, Data: []byte("x")}}}
	if random.IntN(4) == 0 {
		report.Loss = &store.Loss{Reason: "by chance", Spend: true}
	} else {
		report.Outcome = &job.Outcome{Status: job.Succeeded}
	}
	if err := db.Report(ctx, a, report); err != nil {
		return err
	}
	if err := db.Report(ctx, a, report); !errors.Is(err, store.ErrFenced) {
		return errors.Join(fmt.Errorf("a closed attempt of %s was not fenced", a.ID), err)
	}
	return nil
}

func TestALoweredBudgetHoldsUpNoOtherJob(t *testing.T) {
	t.Parallel()
	r := fault.NewRig(t)
	worker := register(t, r.Store, "a", 2, 4*job.GiB)
	modest := register(t, r.Store, "a", 2, job.GiB)
	large, small := r.Submit(job.Job{Cmd: ":", Limits: job.Limits{Memory: 2 * job.GiB}}), r.Submit(job.Job{Cmd: ":"})
	for _, id := range []job.ID{large, small} {
		_, err := r.Store.Claim(t.Context(), newClaim(worker, id))
		testenv.Must(t, err)
	}
	_, err := r.Store.Claim(t.Context(), newClaim(modest, job.ID{}))
	testenv.Must(t, err)
	wantHistory(r, large, "")
	wantHistory(r, small, "a:running")
	awaitReason(r, "a: the job needs 2GiB of memory and the host's budget is 1GiB")
}

// A claim can reach Postgres after its worker has given up on it.
func TestAnAttemptThatItsWorkerNeverHeardOfIsLost(t *testing.T) {
	t.Parallel()
	r := fault.NewRig(t, patient)
	w := r.Join("a", "2")
	w.Signal(syscall.SIGSTOP)
	accepted, err := r.Store.Submit(t.Context(), store.Origin{Tenant: "default", Actor: "tester"},
		func(yield func(store.Submission, error) bool) {
			yield(store.Submission{Job: job.Job{Cmd: "echo 0"}}, nil)
		})
	testenv.Must(t, err)
	_, err = r.Store.Claim(t.Context(), newClaim(w.ID, accepted[0].ID))
	testenv.Must(t, err)
	testenv.Must(t, r.Store.WithdrawOffers(t.Context(), w.ID, 0))
	w.Signal(syscall.SIGCONT)
	wantEchoes(r, []job.ID{accepted[0].ID})
	wantHistory(r, accepted[0].ID, "a:lost a:succeeded")
}

func TestCancellingOutlastsADeadlockWithReports(t *testing.T) {
	t.Parallel()
	r := fault.NewRig(t)
	ids := echoes(t, r.Client, 2, job.Job{})
	const lock = "SELECT FROM sandtrail.live WHERE job_id = $1 FOR UPDATE"
	var cancelling sync.WaitGroup
	defer cancelling.Wait()
	testenv.Must(t, pgx.BeginFunc(t.Context(), r.Store.DB(), func(reports pgx.Tx) error {
		_, err := reports.Exec(t.Context(), "SET LOCAL deadlock_timeout = '1min'")
		testenv.Must(t, err)
		_, err = reports.Exec(t.Context(), lock, ids[1])
		testenv.Must(t, err)
		cancelling.Go(func() {
			if cancelled, err := r.Client.Cancel(t.Context(), job.Filter{IDs: ids}); err != nil || len(cancelled) != 2 {
				t.Errorf("cancelling gave %v, %v", cancelled, err)
			}
		})
		awaitSQL(r, "a blocked cancel", "SELECT"+blocked, "cancel")
		_, err = reports.Exec(t.Context(), lock, ids[0])
		return err
	}))
}
