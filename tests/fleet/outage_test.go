package fleet_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sandtrail/sandtrail/internal/dev/devstack"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/tests/fleet/fault"
)

func redisClient(t testing.TB, url string) *redis.Client {
	options, err := redis.ParseURL(url)
	testenv.Must(t, err)
	c := redis.NewClient(options)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// get returns an HTTP status and body, or 0 if nothing answers.
func get(t testing.TB, url string) (int, string) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	testenv.Must(t, err)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(body)
}

// observed returns the variable that has a worker listen, and the URL at which it then does.
func observed(t testing.TB) (variable, url string) {
	address := devstack.Loopback(fault.Port(t))
	return "SANDTRAIL_METRICS_LISTEN=" + address, "http://" + address
}

func awaitHTTP(t testing.TB, url string, code int, text string) {
	t.Helper()
	testenv.Await(t, fmt.Sprint(url, " to give ", code, " ", text), func() bool {
		got, body := get(t, url)
		return got == code && strings.Contains(body, text)
	})
}

func TestRedisFaults(t *testing.T) {
	t.Parallel()
	suffer := func(strike func(*testing.T, *fault.Server, *fault.Link)) func(*testing.T) {
		return func(t *testing.T) {
			server := fault.NewRedis(t, "appendonly no")
			r := fault.Adopt(t, testenv.Database(t), server.URL, patient)
			link, through := r.RedisLink()
			r.Join("a", "1", through)
			blocker := sleep(r, job.Job{}).up()
			queued := echoes(t, r.Client, 30, job.Job{})
			strike(t, server, link)
			blocker.cancel()
			wantEchoes(r, queued)
			link.Mend()
			wantEchoes(r, echoes(t, r.Client, 3, job.Job{}))
			wantHistory(r, blocker.ID, "a:cancelled")
			fault.CheckRecord(t, r.Store)
		}
	}
	together(t, map[string]func(*testing.T){
		"flushed": suffer(func(t *testing.T, server *fault.Server, _ *fault.Link) {
			testenv.Must(t, redisClient(t, server.URL).FlushAll(t.Context()).Err())
		}),
		"restarted": suffer(func(_ *testing.T, server *fault.Server, _ *fault.Link) {
			server.Stop(syscall.SIGKILL)
			server.Start()
		}),
		"silent": suffer(func(_ *testing.T, _ *fault.Server, link *fault.Link) { link.Stall() }),
	})
}

func TestPostgresFaults(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T){
		"crashed": postgresCrashes, "silent": postgresFallsSilent, "commit refused": postgresRefusesToCommit,
		"answer lost": claimAnswerIsLost, "output held": outputIsHeldBack,
	})
}

// An outage longer than the lease costs running jobs their attempt's work, and is not held against them.
func postgresCrashes(t *testing.T) {
	server := fault.NewPostgres(t)
	r := fault.Adopt(t, server.URL, testenv.Redis(t))
	listen, url := observed(t)
	r.Join("a", "1", listen)
	r.Join("judge", "0")
	running := sleep(r, job.Job{Attempts: 2}).up()
	queued := echoes(t, r.Client, 10, job.Job{})
	awaitHTTP(t, url+"/readyz", http.StatusOK, "ok")

	server.Stop(syscall.SIGQUIT)
	awaitHTTP(t, url+"/readyz", http.StatusServiceUnavailable, "Postgres does not answer")
	awaitHTTP(t, url+"/healthz", http.StatusOK, "ok")
	awaitHTTP(t, url+"/metrics", http.StatusOK, "sandtrail_postgres_up 0")
	testenv.Await(t, "the program's death", func() bool { return len(running.programs()) == 0 })
	server.Start()
	r.Store.DB().Reset()

	awaitHistory(r, running.ID, "a:lost a:running")
	wantNoneSpent(r, running.ID)
	running.up().cancel()
	wantEchoes(r, queued)
	fault.CheckRecord(t, r.Store)
}

// An outage shorter than the lease loses nothing, and a job whose claim it swallowed starts only afterwards.
func postgresFallsSilent(t *testing.T) {
	r := fault.NewRig(t, "SANDTRAIL_LEASE=30s")
	link, through := r.PostgresLink()
	w := r.Join("a", "2", through)
	running := sleep(r, job.Job{}).up()
	wantEchoes(r, echoes(t, r.Client, 1, job.Job{})) // This leaves a warm box.
	release := hold(r, "LOCK sandtrail.executions IN SHARE MODE")
	next := sleep(r, job.Job{})
	awaitSQL(r, "a blocked claim", "SELECT"+blocked, "start_jobs")
	link.Cut()
	testenv.Query[int](t, r.Store, "SELECT count(pg_terminate_backend(pid, 60000))"+blocked, "start_jobs")
	release()
	awaitFailedClaim(w, next)
	link.Mend()
	next.up().cancel()
	running.cancel()
	wantHistory(r, running.ID, "a:cancelled")
	wantHistory(r, next.ID, "a:cancelled")
}

// The claim commits, and its answer is lost. The worker finds the job that it started, and runs it once.
func claimAnswerIsLost(t *testing.T) {
	r := fault.NewRig(t, "SANDTRAIL_LEASE=30s")
	link, through := r.PostgresLink()
	r.Join("a", "1", through)
	release := hold(r, "LOCK sandtrail.executions IN SHARE MODE")
	ids := echoes(t, r.Client, 1, job.Job{Attempts: 1})
	awaitSQL(r, "a blocked claim", "SELECT"+blocked, "start_jobs")
	link.Stall()
	release()
	awaitHistory(r, ids[0], "a:running")
	link.Cut()
	link.Mend()
	wantEchoes(r, ids)
	wantHistory(r, ids[0], "a:succeeded")
}

// Postgres answers a claim with the job before it commits. A worker must not start the job on that answer alone.
func postgresRefusesToCommit(t *testing.T) {
	r := fault.NewRig(t, patient)
	execute := func(sql string) {
		_, err := r.Store.DB().Exec(t.Context(), sql)
		testenv.Must(t, err)
	}
	execute(`
		CREATE TABLE public.refusing AS SELECT true AS yes;
		CREATE FUNCTION public.refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF (SELECT yes FROM public.refusing) THEN RAISE serialization_failure; END IF;
			RETURN NULL;
		END $$;
		CREATE CONSTRAINT TRIGGER refuse AFTER INSERT ON sandtrail.executions INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION public.refuse()`)
	w := r.Join("a", "1")
	next := sleep(r, job.Job{})
	awaitFailedClaim(w, next)
	execute("UPDATE public.refusing SET yes = false")
	next.up().cancel()
	wantHistory(r, next.ID, "a:cancelled")
}

// awaitFailedClaim returns once a worker has seen its claim of a job fail. The job must not have started.
func awaitFailedClaim(w fault.Worker, s sleeper) {
	t := s.rig.T
	t.Helper()
	testenv.Await(t, "the claim to fail", func() bool {
		failed := strings.Contains(w.Stderr(), `trying again" error="end and claim jobs`)
		if len(s.programs()) > 0 {
			t.Fatal("a job started unrecorded")
		}
		return failed
	})
	wantHistory(s.rig, s.ID, "")
}

// Output reaches Postgres in small steps. The program must still be writing for as long as more of it is
// missing than the worker and the engine can buffer.
func outputIsHeldBack(t *testing.T) {
	const size, buffered, step = 15 << 20, 8 << 20, 128 << 10
	r := fault.NewRig(t, "SANDTRAIL_LEASE=30s")
	link, through := r.PostgresLink()
	r.Join("a", "1", through)
	stored := func() int {
		return testenv.Query[int](t, r.Store, "SELECT coalesce(sum(length(data)), 0) FROM audit.output_chunks")
	}
	name := "writer-" + job.NewID().String()
	link.StallAfter(step)
	id := r.Submit(job.Job{Cmd: fmt.Sprintf("exec -a %s head -c %d /dev/zero", name, size), Limits: job.Limits{Wall: job.Duration(testenv.Patience)}})
	for {
		testenv.Await(t, "a write to be held back", link.Stalled)
		writing, soFar := len(fault.Programs(name)) > 0, stored()
		if size-soFar <= buffered {
			break
		} else if !writing {
			t.Fatalf("the program wrote all %d bytes of its output while only %d were stored", size, soFar)
		}
		link.StallAfter(step)
	}
	link.Cut()
	link.Mend()
	if result := r.Result(id); result.Status != job.Succeeded || stored() != size {
		t.Errorf("the job is %s with %d bytes stored", result.Status, stored())
	}
	fault.CheckRecord(t, r.Store)
}

func TestDockerFaults(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T){
		"away": dockerGoesAway, "back at once": dockerIsBackAtOnce, "boxes removed": boxesAreRemoved,
	})
}

func dockerGoesAway(t *testing.T) {
	r := fault.NewRig(t)
	link, through := r.EngineLink()
	listen, url := observed(t)
	r.Join("a", "1", through, listen)
	running := sleep(r, job.Job{Attempts: 2}).up()
	link.Cut()
	awaitHTTP(t, url+"/readyz", http.StatusServiceUnavailable, "backend does not answer")
	awaitReason(r, "a: the worker's backend does not answer")
	link.Mend()
	running.up()
	wantNoneSpent(r, running.ID)
	running.cancel()
	wantHistory(r, running.ID, "a:lost a:cancelled")
	testenv.Await(t, "the old box's removal", func() bool { return len(r.Boxes()) <= 1 })
}

// Under systemd no call fails in a restart: the socket holds them until the new engine answers.
func dockerIsBackAtOnce(t *testing.T) {
	r := fault.NewRig(t)
	link, through := r.EngineLink()
	r.Join("a", "1", through)
	running := sleep(r, job.Job{Attempts: 2}).up()
	time.Sleep(time.Second)
	link.Restart()
	time.Sleep(time.Second)
	link.Mend()
	awaitHistory(r, running.ID, "a:lost")
	wantNoneSpent(r, running.ID)
	running.up().cancel()
}

func wantNoneSpent(r *fault.Rig, id job.ID) {
	r.T.Helper()
	if spent := testenv.Query[int](r.T, r.Store, "SELECT attempts - attempts_left FROM sandtrail.live, sandtrail.jobs WHERE job_id = id AND id = $1", id); spent != 0 {
		r.T.Errorf("the job has spent %d attempts", spent)
	}
}

func boxesAreRemoved(t *testing.T) {
	r := fault.NewRig(t, patient)
	listen, url := observed(t)
	r.Join("a", "1", listen)
	wantEchoes(r, echoes(t, r.Client, 1, job.Job{}))
	if r.RemoveBoxes() == 0 {
		t.Fatal("there was no warm box")
	}
	awaitHTTP(t, url+"/metrics", http.StatusOK, "sandtrail_pool_idle_boxes 0")
	wantEchoes(r, echoes(t, r.Client, 2, job.Job{Attempts: 1}))

	// A job whose box dies under it each time does not go round for ever.
	doomed := sleep(r, job.Job{Attempts: 2})
	for _, want := range []string{"a:lost", "a:lost a:lost"} {
		doomed.up()
		r.RemoveBoxes()
		awaitHistory(r, doomed.ID, want)
	}
	if result := r.Result(doomed.ID); result.Status != job.Error || !strings.Contains(result.Message, "the box was lost") {
		t.Errorf("the job is %s: %s", result.Status, result.Message)
	}
}

func TestStopping(t *testing.T) {
	t.Parallel()
	other := fault.NewRig(t)
	bystander := other.Join("a", "1")
	wantEchoes(other, echoes(t, other.Client, 1, job.Job{}))
	bystander.Kill()
	others := len(other.Boxes())

	r := fault.NewRig(t, patient, "SANDTRAIL_LOG_FORMAT=json")
	w := r.Join("a", "3")
	again, once := sleep(r, job.Job{Attempts: 2}).up(), sleep(r, job.Job{Attempts: 1}).up()
	finishing := r.Submit(job.Job{Cmd: "echo 0; sleep 1"})
	r.AwaitOutput(finishing)
	w.Signal(syscall.SIGTERM)
	awaitSQL(r, "the drain", "SELECT FROM sandtrail.workers WHERE pause IS NOT NULL")
	queued := echoes(t, r.Client, 1, job.Job{})
	wantEchoes(r, []job.ID{finishing})
	awaitReason(r, "a: the worker is draining")

	w.Signal(syscall.SIGTERM)
	if out := w.Wait(); out.Code != 0 || !strings.Contains(out.Stderr, `"msg":"job ended","job":"`+finishing.String()) {
		t.Errorf("the worker ended with %d:\n%s", out.Code, out.Stderr)
	}
	if left := fmt.Sprint(r.Boxes(), r.Volumes(), again.programs(), once.programs()); left != "[] [] [] []" {
		t.Errorf("left behind: %s", left)
	}
	if now := len(other.Boxes()); now != others || others == 0 {
		t.Errorf("another fleet had %d boxes, and has %d", others, now)
	}
	wantHistory(r, again.ID, "a:lost")
	wantHistory(r, queued[0], "")
	wantNoneSpent(r, again.ID)
	if result := r.Result(once.ID); result.Status != job.Error {
		t.Errorf("the job of one attempt is %s", result.Status)
	}

	// With nothing to wait for, one signal is enough.
	next := r.Join("b", "2")
	wantEchoes(r, queued)
	again.up().cancel()
	next.Signal(syscall.SIGTERM)
	if out := next.Wait(); out.Code != 0 || len(r.Boxes())+len(r.Volumes()) > 0 {
		t.Errorf("the worker ended with %d, and left %v %v", out.Code, r.Boxes(), r.Volumes())
	}
	fault.CheckRecord(t, r.Store)
}
