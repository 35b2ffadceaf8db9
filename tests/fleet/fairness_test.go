package fleet_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/tests/fleet/fault"
)

// startsUntil counts the attempts that started before a job's first.
func startsUntil(r *fault.Rig, id job.ID) int {
	return testenv.Query[int](r.T, r.Store,
		"SELECT count(*) FROM audit.executions WHERE started_at < (SELECT min(started_at) FROM audit.executions WHERE job_id = $1)", id)
}

func TestABacklogHoldsUpNoOtherTenantOrBatch(t *testing.T) {
	t.Parallel()
	r := fault.NewRig(t, patient)
	r.Join("a", "1")
	for _, backlog := range []*client.Client{r.Tenant("busy"), r.Client} {
		blocker := sleep(r, job.Job{Priority: job.Low}).up()
		queued := echoes(t, backlog, 2000, job.Job{Cmd: "sleep 0.1; "})
		late := echoes(t, r.Client, 1, job.Job{})
		blocker.cancel()
		wantEchoes(r, late)
		// The backlog is older, so it may have the first turn.
		if ahead := startsUntil(r, late[0]) - startsUntil(r, blocker.ID) - 1; ahead > 1 {
			t.Errorf("%d jobs of the backlog went first", ahead)
		}
		_, err := backlog.Cancel(t.Context(), job.Filter{IDs: queued})
		testenv.Must(t, err)
	}
	fault.CheckRecord(t, r.Store)
}

func TestWeights(t *testing.T) {
	t.Parallel()
	r := fault.NewRig(t, patient)
	r.OK("worker", "tenants", "set", "heavy", "--weight", "3")
	if list := r.OK("worker", "tenants", "--json"); !strings.Contains(list, `"weight":3`) {
		t.Errorf("the tenants are %s", list)
	}
	if out := r.Run("worker", "tenants", "set", "heavy", "--weight", "0"); out.Code == 0 || !strings.Contains(out.Stderr, "weight") {
		t.Errorf("a weight of 0 gave %+v", out)
	}
	// Jobs that never end make the shares exact, however slow the machine.
	for _, tenant := range []string{"heavy", "light"} {
		echoes(t, r.Tenant(tenant), 8, job.Job{Cmd: "sleep 600; ", Limits: job.Limits{Wall: job.Duration(3 * testenv.Patience), Memory: 64 * job.MiB}})
	}
	r.Join("a", "4")
	awaitSQL(r, "four starts", "SELECT FROM audit.executions HAVING count(*) = 4")
	running := testenv.Query[[]string](t, r.Store, "SELECT array_agg(j.tenant ORDER BY j.tenant) FROM audit.executions JOIN audit.jobs j USING (job_id)")
	if !slices.Equal(running, []string{"heavy", "heavy", "heavy", "light"}) {
		t.Errorf("the slots went to %v", running)
	}
}

func TestJobsThatNoWorkerCanRunHoldUpNoOtherAndAreRejected(t *testing.T) {
	t.Parallel()
	const broken = 150
	r := fault.NewRig(t, patient, "SANDTRAIL_UNRUNNABLE_AFTER=1s",
		"SANDTRAIL_CONFIG="+writeFile(t, "config.yaml", "runtimes: {python: {image: sandtrail/absent}}"))
	jobs := make([]job.Job, broken)
	for i := range jobs {
		jobs[i] = job.Job{Runtime: "python", Code: "pass", Key: fmt.Sprint(i), Limits: job.Limits{Memory: 64*job.MiB + job.Size(i)*job.MiB}}
	}
	batch, err := r.Client.SubmitBatch(t.Context(), append(jobs, job.Job{Cmd: "echo 0"}))
	testenv.Must(t, err)
	r.Join("a", "1")
	wantEchoes(r, batch.Jobs[broken:])
	for _, id := range batch.Jobs[:broken] {
		if result := r.Result(id); result.Status != job.Rejected || !strings.Contains(result.Message, "a: it lacks the image sandtrail/absent") {
			t.Fatalf("a job without its image is %s: %s", result.Status, result.Message)
		}
	}
	fault.CheckRecord(t, r.Store)
	if again := r.Submit(jobs[0]); again == batch.Jobs[0] {
		t.Error("a rejected job kept its key")
	}
}

func TestASlowSubmissionBorrowsIdleSlotsWithinItsTenantsCap(t *testing.T) {
	t.Parallel()
	r := fault.NewRig(t, patient)
	r.OK("worker", "tenants", "set", "default", "--max-running", "2")
	r.Join("a", "4")
	j := job.Job{Runtime: "bash", Code: "sleep 0.5; cat"}
	for i := range 12 {
		j.Tests = append(j.Tests, job.Test{Stdin: fmt.Sprintln(i), Expected: fmt.Sprintln(i)})
	}
	id, most := r.Submit(j), 0
	testenv.Await(t, "the job's end", func() bool {
		extra := testenv.Query[int](t, r.Store, "SELECT coalesce(max(extra_slots), -1) FROM sandtrail.live")
		most = max(most, extra)
		return extra < 0
	})
	if result := r.Result(id); result.Verdict != job.Accepted || len(result.Tests) != len(j.Tests) || most != 1 {
		t.Errorf("the job is %s (%s), and borrowed %d slots", result.Verdict, result.Message, most)
	}
}
