package fleet_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/queue"
	"github.com/sandtrail/sandtrail/tests/fleet/fault"
)

// hold runs a statement that takes a lock, and keeps it until release is called.
func hold(r *fault.Rig, statement string) (release func()) {
	tx, err := r.Store.DB().Begin(r.T.Context())
	testenv.Must(r.T, err)
	release = func() { _ = tx.Rollback(context.Background()) }
	r.T.Cleanup(release)
	_, err = tx.Exec(r.T.Context(), statement)
	testenv.Must(r.T, err)
	return release
}

// blocked selects the connections that wait for a lock inside one of the schema's functions.
const blocked = ` FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock' AND query LIKE '%sandtrail.' || $1 || '(%'`

// killInside kills a worker while its call of a function waits for a table. If the call is not to
// commit, its connection is ended too, as if the worker had died before sending it.
func killInside(function, table string, commits bool) func(*fault.Rig, job.Job) job.ID {
	return func(r *fault.Rig, j job.Job) job.ID {
		victim := r.Join("victim", "1")
		release := hold(r, "LOCK sandtrail."+table+" IN SHARE MODE")
		id := r.Submit(j)
		awaitSQL(r, "a blocked "+function, "SELECT"+blocked, function)
		victim.Kill()
		if !commits {
			testenv.Query[int](r.T, r.Store, "SELECT count(pg_terminate_backend(pid, 60000))"+blocked, function)
		}
		release()
		return id
	}
}

func killWhileTheBoxIsMade(r *fault.Rig, j job.Job) job.ID {
	engine, through := r.EngineLink()
	victim := r.Join("victim", "1", through)
	engine.StallAfter(256 << 10) // Only the guest is so large, and it goes into a container that exists by then.
	id := r.Submit(j)
	testenv.Await(r.T, "a half-made box", func() bool { return engine.Stopped() > 0 })
	victim.Kill()
	engine.Cut()
	return id
}

func killBeforeTheAcknowledgement(r *fault.Rig, j job.Job) job.ID {
	redis, through := r.RedisLink()
	victim := r.Join("victim", "1", through)
	redis.Stall()
	id := r.Submit(j)
	r.Result(id)
	victim.Kill()
	redis.Cut()

	// The job's task is still to come, and here is a second one.
	q, err := queue.Open(r.RedisURL)
	testenv.Must(r.T, err)
	defer q.Close()
	if state, err := q.State(r.T.Context(), id, job.Normal); err != nil || state == queue.Missing {
		r.T.Fatalf("the task's state is %v, %v", state, err)
	}
	testenv.Must(r.T, q.Enqueue(r.T.Context(), id, job.High))
	return id
}

func TestAWorkerKilledAtEachStep(t *testing.T) {
	t.Parallel()
	const again = "victim:lost heir:succeeded"
	tests := map[string]func(*testing.T){}
	for name, step := range map[string]struct {
		kill     func(*fault.Rig, job.Job) job.ID
		attempts int
		history  string
		status   job.Status
	}{
		"task taken":             {killInside("start_jobs", "executions", false), 1, "heir:succeeded", job.Succeeded},
		"start committed":        {killInside("start_jobs", "executions", true), 2, again, job.Succeeded},
		"box half made":          {killWhileTheBoxIsMade, 2, again, job.Succeeded},
		"output unsent":          {killInside("report", "chunks", false), 2, again, job.Succeeded},
		"result unsent":          {killInside("finish_jobs", "results", false), 2, again, job.Succeeded},
		"only result unsent":     {killInside("finish_jobs", "results", false), 1, "victim:lost", job.Error},
		"result being committed": {killInside("finish_jobs", "results", true), 2, "victim:succeeded", job.Succeeded},
		"task unacknowledged":    {killBeforeTheAcknowledgement, 2, "victim:succeeded", job.Succeeded},
	} {
		tests[name] = func(t *testing.T) {
			r := fault.NewRig(t)
			id := step.kill(r, job.Job{Cmd: "echo 0; sleep 0.2", Attempts: step.attempts})
			heir := r.Join("heir", "1")
			if result := r.Result(id); result.Status != step.status || (step.status == job.Succeeded && result.Stdout != "0\n") {
				t.Errorf("the job is %s (%s) with output %q", result.Status, result.Message, result.Stdout)
			}
			awaitSweep(r, heir)
			wantHistory(r, id, step.history)
			fault.CheckRecord(t, r.Store)
		}
	}
	together(t, tests)
}

// awaitSweep returns once the fleet has no container or volume but those of one worker.
func awaitSweep(r *fault.Rig, survivor fault.Worker) {
	own := "sandtrail.owner=" + survivor.ID.String()
	awaitSQL(r, "one worker", "SELECT FROM sandtrail.workers HAVING count(*) = 1")
	testenv.Await(r.T, "the sweep", func() bool {
		time.Sleep(300 * time.Millisecond)
		return len(r.Volumes()) == len(r.Volumes(own)) && len(r.Boxes()) == len(r.Boxes(own))
	})
}

func TestAWorkerLostWhileItsJobsRun(t *testing.T) {
	t.Parallel()
	lose := func(signal syscall.Signal) func(*testing.T) {
		return func(t *testing.T) {
			r := fault.NewRig(t)
			victim := r.Join("victim", "2")
			again, once := sleep(r, job.Job{}).up(), sleep(r, job.Job{Attempts: 1}).up()
			first := again.programs()[0]
			heir := r.Join("heir", "1")
			victim.Signal(signal)

			awaitHistory(r, again.ID, "victim:lost")
			if slices.Contains(again.programs(), first) || len(once.programs()) > 0 {
				t.Error("a program outlived its attempt")
			}
			again.up()
			if result := r.Result(once.ID); result.Status != job.Error || result.Stdout != "up\n" {
				t.Errorf("the job of one attempt is %s with output %q", result.Status, result.Stdout)
			}
			awaitSweep(r, heir)

			// The host's slots are back, and a worker that wakes late writes nothing and works on.
			if signal == syscall.SIGSTOP {
				victim.Signal(syscall.SIGCONT)
				victim.AwaitStderr("the attempt has been given up")
			} else {
				r.Join("victim", "2")
			}
			wantEchoes(r, echoes(t, r.Client, 4, job.Job{}))
			again.cancel()
			wantHistory(r, again.ID, "victim:lost heir:cancelled")
			wantHistory(r, once.ID, "victim:lost")
			var output []string
			for event, err := range r.Client.Events(t.Context(), again.ID, 0) {
				testenv.Must(t, err)
				output = append(output, string(event.Stream)+":"+string(event.Data))
			}
			if got := strings.Join(output, ""); got != "stdout:up\n"+string(job.Restart)+":stdout:up\n" {
				t.Errorf("the output is %q", got)
			}
			fault.CheckRecord(t, r.Store)
		}
	}
	together(t, map[string]func(*testing.T){
		"killed": lose(syscall.SIGKILL), "frozen": lose(syscall.SIGSTOP),
		"frozen before the program starts": frozenBeforeTheStart, "frozen inside a transaction": frozenInsideATransaction,
	})
}

// The worker wakes, gets a new lease, and only then has a box for a job that was taken from it.
func frozenBeforeTheStart(t *testing.T) {
	r := fault.NewRig(t)
	engine, through := r.EngineLink()
	listen, url := observed(t)
	victim := r.Join("victim", "1", through, listen)
	engine.StallAfter(256 << 10)
	id := r.Submit(job.Job{Cmd: "echo too long", Attempts: 1, Limits: job.Limits{Output: 1}})
	testenv.Await(t, "a half-made box", func() bool { return engine.Stopped() > 0 })
	victim.Signal(syscall.SIGSTOP)
	r.Join("judge", "0")
	r.Result(id)
	victim.Signal(syscall.SIGCONT)
	awaitSQL(r, "a new lease", "SELECT FROM sandtrail.workers WHERE id = $1 AND lease_until > started_at + $2", victim.ID, fault.Lease+time.Second/4)
	engine.Mend()
	victim.AwaitStderr("the attempt has been given up")
	// The program would have passed its output limit, which the worker counts whether or not it may write.
	awaitHTTP(t, url+"/metrics", http.StatusOK, "sandtrail_pool_idle_boxes 1")
	if _, metrics := get(t, url+"/metrics"); !strings.Contains(metrics, `sandtrail_security_events_total{type="limit_exceeded"} 0`) {
		t.Error("the program was started late")
	}
	wantHistory(r, id, "victim:lost")
}

// The answer to a claim fills the socket, so Postgres waits with the host's lock held.
func frozenInsideATransaction(t *testing.T) {
	r := fault.NewRig(t)
	// Notices pad the first claim's answer, since jobs that large are slow to decode under the race detector.
	_, err := r.Store.DB().Exec(t.Context(), `CREATE SEQUENCE public.claims;
		CREATE FUNCTION public.pad() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF nextval('public.claims') = 1 THEN RAISE NOTICE '%', repeat('x', 64 << 20); END IF;
			RETURN NULL;
		END $$;
		CREATE TRIGGER pad AFTER INSERT ON sandtrail.executions FOR EACH ROW EXECUTE FUNCTION public.pad()`)
	testenv.Must(t, err)
	victim := r.Join("a", "3")
	release := hold(r, "LOCK sandtrail.executions IN SHARE MODE")
	ids := echoes(t, r.Client, 3, job.Job{})
	awaitSQL(r, "a blocked claim", "SELECT"+blocked, "start_jobs")
	victim.Signal(syscall.SIGSTOP)
	release()
	awaitSQL(r, "a stalled answer", "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'ClientWrite'")
	heir := r.Join("a", "3")
	wantEchoes(r, ids)
	heir.AwaitStderr("stopped in the middle of a write")
}
