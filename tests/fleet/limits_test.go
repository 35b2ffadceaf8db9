package fleet_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/tests/fleet/fault"
)

// patient keeps a test that breaks nothing from losing a lease to a loaded machine.
const patient = "SANDTRAIL_LEASE=10s"

func TestWorkersOfAHostShareItsSlots(t *testing.T) {
	t.Parallel()
	r := fault.NewRig(t, patient)
	r.Join("a", "2")
	r.Join("a", "5")
	first, second := sleep(r, job.Job{}).up(), sleep(r, job.Job{}).up()
	waiting := echoes(t, r.Client, 10, job.Job{})
	s := awaitReason(r, "a: every slot is in use")
	if h := s.Hosts[0]; h.Slots != 2 || h.Running != 2 || len(h.Workers) != 2 || s.Queues[2].Depth != 10 || s.Waiting[0].Jobs != 10 {
		t.Errorf("the status is %+v", s)
	}
	if table := strings.Join(strings.Fields(r.OK("worker", "status")), " "); !strings.Contains(table, "a 2/2 1GiB/") || !strings.Contains(table, "low 10") {
		t.Errorf("the table is %q", table)
	}

	// A full host leaves the work to another.
	r.Join("b", "1")
	wantEchoes(r, waiting)
	if jobs, _ := fault.Peak(t, r.Store, "host", "b"); jobs != 1 {
		t.Errorf("b ran %d jobs at once", jobs)
	}

	// A job that is cancelled or times out has died by the time that it gives up its slot.
	for range 4 {
		r.Submit(job.Job{Cmd: "trap '' TERM; sleep 60", Limits: job.Limits{Wall: job.Duration(200 * time.Millisecond)}})
	}
	last := echoes(t, r.Client, 10, job.Job{})
	first.cancel()
	second.cancel()
	wantEchoes(r, last)
	if jobs, _ := fault.Peak(t, r.Store, "host", "a"); jobs != 2 {
		t.Errorf("a ran %d jobs at once", jobs)
	}
}

func TestMemoryBudget(t *testing.T) {
	t.Parallel()
	r := fault.NewRig(t, patient)
	r.Join("a", "4", "SANDTRAIL_MEMORY_BUDGET=1GiB")
	sized := func(size job.Size) job.Job { return job.Job{Limits: job.Limits{Memory: size}} }
	large := sleep(r, sized(768*job.MiB)).up()
	next := echoes(t, r.Client, 1, sized(512*job.MiB))
	awaitReason(r, "a: too little of the memory budget is free")
	large.cancel()
	wantEchoes(r, next)

	// A job that can never fit waits for a larger host, and holds up no other.
	huge := echoes(t, r.Client, 1, sized(2*job.GiB))
	awaitReason(r, "a: the job needs 2GiB of memory and the host's budget is 1GiB")
	wantEchoes(r, echoes(t, r.Client, 6, job.Job{Cmd: "sleep 0.1; "}))
	if _, memory := fault.Peak(t, r.Store, "host", "a"); memory > job.GiB {
		t.Errorf("a ran %v at once", memory)
	}
	r.Join("b", "1", "SANDTRAIL_MEMORY_BUDGET=2GiB")
	wantEchoes(r, huge)

	past := sized(9 * job.GiB)
	past.Cmd = ":"
	if result := r.Do(past); result.Status != job.Rejected || !strings.Contains(result.Message, "ceiling of 8GiB") {
		t.Errorf("a job past the ceiling is %s: %s", result.Status, result.Message)
	}
}

func TestAJobWaitsForASuitableHost(t *testing.T) {
	t.Parallel()
	r := fault.NewRig(t, patient)
	id := r.Submit(job.Job{Runtime: "bash", Code: "echo 0"})
	awaitReason(r, "no live worker runs jobs")
	r.Join("a", "1", "SANDTRAIL_CONFIG="+writeFile(t, "config.yaml", "runtimes: {bash: {image: sandtrail/absent}}"))
	awaitReason(r, "a: it lacks the image sandtrail/absent")
	r.Join("b", "1")
	wantEchoes(r, []job.ID{id})
	wantHistory(r, id, "b:succeeded")
}

func TestTenantCaps(t *testing.T) {
	t.Parallel()
	r := fault.NewRig(t, patient)
	r.OK("worker", "tenants", "set", "*", "--max-queued", "8")
	r.OK("worker", "tenants", "set", "small", "--max-running", "0")
	r.Join("a", "2")
	r.Join("b", "2")

	small := r.Tenant("small")
	held := echoes(t, small, 8, job.Job{Cmd: "sleep 0.05; "})
	if _, err := small.Submit(t.Context(), job.Job{Cmd: ":"}); !errors.Is(err, client.ErrQueueFull) {
		t.Errorf("a ninth queued job gave %v", err)
	}
	awaitReason(r, "the tenant is at its cap of 0 running")
	wantEchoes(r, echoes(t, r.Client, 8, job.Job{}))
	want := `{"name":"small","max_running":0,"max_queued":8,"own_caps":true,"running":0,"queued":8,"weight":1,`
	if list := r.OK("worker", "tenants", "--json"); !strings.Contains(list, want) {
		t.Errorf("the tenants are %s", list)
	}

	r.OK("worker", "tenants", "set", "small", "--max-running", "1", "--max-queued", "None")
	wantEchoes(r, held)
	if jobs, _ := fault.Peak(t, r.Store, "tenant", "small"); jobs != 1 {
		t.Errorf("the tenant ran %d jobs at once", jobs)
	}

	r.OK("worker", "tenants", "unset", "small")
	if list := r.OK("worker", "tenants"); strings.Contains(list, "small") {
		t.Errorf("the tenants are %s", list)
	}
	for args, message := range map[string]string{
		"unset small": "no caps or weight of its own", "set small": "max-running", "set small --max-queued -1": "whole number",
		"set small --weight 1.5": "whole number",
	} {
		if out := r.Run("worker", strings.Fields("tenants "+args)...); out.Code == 0 || !strings.Contains(out.Stderr, message) {
			t.Errorf("tenants %s gave %+v", args, out)
		}
	}
}

func TestATenantAtItsCapStartsItsNextJobAsOneEnds(t *testing.T) {
	t.Parallel()
	r := fault.NewRig(t, patient)
	r.OK("worker", "tenants", "set", "default", "--max-running", "1")
	r.Join("a", "2")
	const jobs = 8
	wantEchoes(r, echoes(t, r.Client, jobs, job.Job{Cmd: "sleep 0.3; "}))
	const shared = "SELECT count(*) FROM sandtrail.executions e JOIN sandtrail.results r ON r.xmin = e.xmin"
	if n := testenv.Query[int](t, r.Store, shared); n < jobs/2 {
		t.Errorf("only %d of %d jobs started in the transaction that ended another", n, jobs)
	}
}

func TestPriorities(t *testing.T) {
	t.Parallel()
	r := fault.NewRig(t, patient)
	r.Join("a", "1")
	blocker := sleep(r, job.Job{Priority: job.Low}).up()
	echoes(t, r.Client, 5000, job.Job{})
	echoes(t, r.Client, 30, job.Job{Priority: job.Normal})
	high := echoes(t, r.Client, 60, job.Job{Priority: job.High})
	blocker.cancel()
	wantEchoes(r, high)

	order := testenv.Query[[]job.Priority](t, r.Store, `
		SELECT array_agg(priority ORDER BY started_at) FROM audit.executions JOIN audit.jobs USING (job_id)
		WHERE job_id <> $1 AND started_at <= (SELECT max(started_at) FROM audit.executions WHERE job_id = ANY ($2))`, blocker.ID, high)
	if order[0] != job.High || len(order) > 75 {
		t.Errorf("the high jobs did not go first: %v", order)
	}
	for i := range len(order) - 17 {
		if run := order[i : i+17]; !slices.Contains(run, job.Low) || !slices.Contains(run[:10], job.Normal) {
			t.Fatalf("a priority starved from start %d on: %v", i, order)
		}
	}
}

func TestStatusCountsWorkspaces(t *testing.T) {
	t.Parallel()
	r := fault.NewRig(t, patient)
	r.Join("a", "2", "SANDTRAIL_WORKSPACES_MAX=1")
	first := sleep(r, job.Job{Workspace: "one"}).up()
	r.Submit(job.Job{Cmd: ":", Workspace: "one"})
	r.Submit(job.Job{Cmd: ":", Workspace: "two"})
	awaitReason(r, "another job is running in its workspace")
	if h := awaitReason(r, "a: it holds as many workspaces as it may").Hosts[0]; h.Workspaces != 1 || h.MemoryUsed != int64(512*job.MiB) {
		t.Errorf("the host is %+v", h)
	}
	first.cancel()
}
