package chaos_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/tests/fleet/fault"
)

// expectation is a job, and what comes of it unless it is cancelled or runs out of attempts.
type expectation struct {
	job.Job
	name   string
	status job.Status
	cancel bool
}

// draw makes a wave of jobs, each of which prints its name. A few are slow, for a fault to strike.
func (r *run) draw(wave, size int) []*expectation {
	jobs := make([]*expectation, size)
	for i := range jobs {
		e := &expectation{name: fmt.Sprintf("%s-%d-%d", r.prefix, wave, i), status: job.Succeeded, cancel: r.random.IntN(40) == 0}
		e.Cmd, e.Limits.Memory = "echo "+e.name, 128*job.MiB
		e.Priority = []job.Priority{job.High, job.Normal, job.Low, job.Low}[r.random.IntN(4)]
		if r.random.IntN(5) == 0 {
			e.Attempts = 1
		}
		switch kind := r.random.IntN(100); {
		case kind < 2 || i < 3:
			e.Cmd += fmt.Sprintf("; exec -a %s sleep 0.%d", e.name, 3+r.random.IntN(6))
		case kind < 4:
			e.Cmd += "; exec -a " + e.name + " sleep 60"
			e.Limits.Wall, e.status = job.Duration(300*time.Millisecond), job.TimedOut
		case kind < 5:
			e.Limits.Memory, e.status = 9*job.GiB, job.Rejected
		case kind < 10:
			e.Cmd, e.status = e.Cmd+"; seq 40000 >&2; exit 3", job.Failed
		case kind < 20 && *full:
			e.Limits.Memory = 256 * job.MiB
		}
		jobs[i] = e
	}
	return jobs
}

func (r *run) submit(wave []*expectation, tenant *client.Client) {
	jobs := make([]job.Job, len(wave))
	for i, e := range wave {
		jobs[i] = e.Job
	}
	batch, err := tenant.SubmitBatch(r.t.Context(), jobs)
	testenv.Must(r.t, err)
	unwanted := []job.ID{}
	for i, id := range batch.Jobs {
		if r.expected[id] = wave[i]; wave[i].cancel {
			unwanted = append(unwanted, id)
		}
	}
	_, err = tenant.Cancel(r.t.Context(), job.Filter{IDs: unwanted})
	testenv.Must(r.t, err)
}

// watchPrograms checks the machine's processes, which do not depend on what the workers record.
// stop returns the processes that were ever seen under each name.
func (r *run) watchPrograms() (stop func() map[string][]string) {
	ctx, cancel := context.WithCancel(r.t.Context())
	seen := map[string][]string{}
	var watcher sync.WaitGroup
	r.t.Cleanup(watcher.Wait)
	watcher.Go(func() {
		for last := map[string][]string{}; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			now, together := fault.Programs(r.prefix), int64(0)
			for name, processes := range now {
				seen[name] = slices.Compact(slices.Sorted(slices.Values(append(seen[name], processes...))))
				// A scan takes time, so only those that two scans found were surely alive at once.
				lasting := slices.DeleteFunc(slices.Clone(processes), func(p string) bool { return !slices.Contains(last[name], p) })
				if together += int64(len(lasting)); len(lasting) > 1 {
					r.t.Errorf("two attempts of %s ran at once", name)
				}
			}
			if last = now; together > hosts["a"].slots+hosts["b"].slots {
				r.t.Errorf("%d programs ran at once", together)
			}
		}
	})
	return func() map[string][]string {
		cancel()
		watcher.Wait()
		return seen
	}
}

func (r *run) checkResults(processes map[string][]string) {
	if len(processes) == 0 {
		r.t.Error("no program was ever seen")
	}
	statuses := map[job.Status]int{}
	for result, err := range r.Client.Results(r.t.Context(), slices.Collect(maps.Keys(r.expected))) {
		testenv.Must(r.t, err)
		statuses[result.Status]++
		e := r.expected[result.ID]
		if e.Attempts == 1 && len(processes[e.name]) > 1 {
			r.t.Errorf("%s allows one attempt, and ran as %v", result.ID, processes[e.name])
		}
		// A program that times out on a loaded machine may not have got to print.
		printed := result.Stdout == e.name+"\n" || e.status == job.Rejected || e.status == job.TimedOut
		spent := strings.Contains(result.Message, "allows no more") && (e.Attempts == 1 || result.Attempt >= 3)
		switch {
		case result.Status == e.status && printed:
		case result.Status == job.Cancelled && e.cancel:
		case result.Status == job.Error && spent:
		default:
			r.t.Errorf("%s should be %s, and is %s (%s) with output %q", result.ID, e.status, result.Status, result.Message, result.Stdout)
		}
	}
	if r.holds(`SELECT FROM audit.output_chunks JOIN sandtrail.jobs ON id = job_id WHERE attempts = 1 AND stream = 'stdout'
		GROUP BY job_id HAVING count(DISTINCT attempt) > 1`) {
		r.t.Error("a job of one attempt printed in two")
	}
	if recorded := testenv.Query[int](r.t, r.Store, "SELECT count(*) FROM audit.jobs"); recorded != len(r.expected) {
		r.t.Errorf("%d jobs were accepted and %d recorded", len(r.expected), recorded)
	}
	r.t.Log("losses:", testenv.Query[string](r.t, r.Store, `SELECT string_agg(format(E'\n%s  %s', n, reason), '' ORDER BY n DESC)
		FROM (SELECT left(message, 100) AS reason, count(*) AS n FROM audit.executions WHERE status = 'lost' GROUP BY 1) AS reasons`))
	r.t.Logf("ends: %v; attempts lost: %d; errors of jobs that allow several attempts: %d", statuses, r.losses(),
		testenv.Query[int](r.t, r.Store, "SELECT count(*) FROM sandtrail.results JOIN sandtrail.jobs ON id = job_id WHERE status = 'error' AND attempts > 1"))
}

func (r *run) losses() int {
	return testenv.Query[int](r.t, r.Store, "SELECT count(*) FROM audit.executions WHERE status = 'lost'")
}
