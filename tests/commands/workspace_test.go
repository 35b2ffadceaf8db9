package commands_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

func TestWorkspaceJobsRunInOrderOnItsHolder(t *testing.T) {
	f := working(t)
	f.Worker("run", "--slots", "2", "--host", "second")
	f.OK("enqueue", "workspace", "put", "--runtime", "python", "--memory", "128MiB", "w", write(t, "log", "0 "))
	var jobs []job.Job
	for i, priority := range []job.Priority{job.Low, job.High, job.Normal, job.Low, job.High, job.High} {
		jobs = append(jobs, job.Job{Cmd: fmt.Sprintf("printf '%d ' >> log", i+1), Workspace: "w", Priority: priority})
	}
	batch, err := f.Client.SubmitBatch(t.Context(), jobs)
	testenv.Must(t, err)
	f.Result(batch.Jobs[len(jobs)-1])
	expect(t, f.Run("enqueue", "workspace", "get", "w", "log"), 0, "0 1 2 3 4 5 6 ", "")
	if hosts := testenv.Query[int](t, f.Store, "SELECT count(DISTINCT host) FROM audit.executions"); hosts != 1 {
		t.Errorf("its jobs ran on %d hosts", hosts)
	}

	in := func(args ...string) testenv.Output {
		return f.Run("enqueue", append([]string{"run", "--workspace", "w"}, args...)...)
	}
	expect(t, in("--cmd", "true", "--memory", "256MiB"), 125, "", "has limits.memory 128MiB")
	expect(t, in("-r", "node", "-e", "1"), 125, "", "asks for another")
	expect(t, in("--tenant", "other", "--cmd", "ls"), 0, "", "")
	last := results(t, in("-r", "python", "-e", "print(open('log').read(1))", "--json").Stdout)[0]
	expect(t, f.Run("audit", "rerun", last.ID.String()), 2, "", "ran in a workspace")
	expect(t, f.Run("enqueue", "workspace", "get", "w", "absent"), 1, "", "absent: nothing matches")
	expect(t, f.Run("enqueue", "workspace", "get", "typo", "log"), 1, "", "no such workspace")

	running := f.Submit(job.Job{Cmd: "echo; sleep 1000", Workspace: "w"})
	f.AwaitOutput(running)
	f.OK("enqueue", "workspace", "close", "w")
	if got := f.Result(running); got.Status != job.Cancelled || last.Stdout != "0\n" {
		t.Errorf("got %+v and %+v", got, last)
	}
	expect(t, in("--cmd", "ls"), 0, "", "")
}

func TestWorkspacesCountAgainstTheirHost(t *testing.T) {
	f := working(t, "SANDTRAIL_WORKSPACES_MAX=1", "SANDTRAIL_MEMORY_BUDGET=200MiB")
	sized := func(workspace string, memory job.Size) job.Job {
		return job.Job{Cmd: "true", Workspace: workspace, Limits: job.Limits{Memory: memory}}
	}
	// A workspace that is idle would be paused to make room.
	busy := sized("a", 128*job.MiB)
	f.Do(busy)
	busy.Cmd, busy.Process = "echo; sleep 1000", true
	f.AwaitOutput(f.Submit(busy))
	waiting := []job.ID{f.Submit(sized("b", 16*job.MiB)), f.Submit(sized("", 128*job.MiB))}
	if got := f.Do(sized("", 64*job.MiB)); got.Status != job.Succeeded {
		t.Fatalf("a job that fits: %+v", got)
	}
	if ended := testenv.Query[int](t, f.Store, "SELECT count(*) FROM audit.executions"); ended != 3 {
		t.Errorf("%d jobs started, past the cap or the budget", ended)
	}
	if status := f.OK("worker", "status"); !strings.Contains(status, "workspace") {
		t.Errorf("the status does not say why they wait:\n%s", status)
	}
	f.OK("enqueue", "workspace", "close", "a")
	for _, id := range waiting {
		if got := f.Result(id); got.Status != job.Succeeded {
			t.Errorf("got %+v", got)
		}
	}
}
