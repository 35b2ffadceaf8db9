package chaos_test

import (
	"fmt"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/tests/fleet/fault"
)

// A mishap's strike returns only once it has proof that it hit something, and says what that was.
type mishap struct {
	name   string
	strike func(*run) string
}

var faults = []mishap{
	{"worker killed", func(r *run) string {
		return r.loseWorker(func(m *member) { m.Kill(); r.join(m) }, func(*member) {})
	}},
	{"worker frozen", func(r *run) string {
		return r.loseWorker(func(m *member) { m.Signal(syscall.SIGSTOP) }, func(m *member) { m.Signal(syscall.SIGCONT) })
	}},
	{"worker cut off from Postgres", func(r *run) string {
		return r.loseWorker(func(m *member) { m.postgres.Stall() }, func(m *member) { m.postgres.Mend() })
	}},
	{"worker drained", (*run).drain},
	{"worker stopped at once", (*run).handBack},
	{"Redis flushed", (*run).flushRedis},
	{"Redis killed", func(r *run) string { return r.restart(r.redis, syscall.SIGKILL) }},
	{"Redis cut off", func(r *run) string { return r.sever(r.redisLink) }},
	{"Postgres crashed", func(r *run) string { return r.restart(r.postgres, syscall.SIGQUIT) }},
	{"Postgres cut off", func(r *run) string {
		return r.sever(r.members[0].postgres, r.members[1].postgres, r.members[2].postgres)
	}},
	{"Docker cut off", func(r *run) string { return r.loseEngine(r.engineLink.Cut, r.engineLink.Mend) }},
	{"boxes removed", func(r *run) string {
		_, done := r.anchor()
		defer done()
		removed := r.RemoveBoxes()
		if removed == 0 {
			r.t.Error("there was no box")
		}
		return fmt.Sprint(removed, " removed")
	}},
}

var engineFaults = []mishap{
	{"Docker restarted", func(r *run) string { return r.loseEngine(func() { r.engine.Stop(syscall.SIGTERM) }, r.engine.Start) }},
	{"Docker killed", func(r *run) string { return r.loseEngine(func() { r.engine.Stop(syscall.SIGKILL) }, r.engine.Start) }},
}

// anchored is an attempt that runs until it is cancelled.
type anchored struct {
	id      job.ID
	attempt int
	*member
}

// anchor gives a fault something to hit, however quickly the other jobs pass.
func (r *run) anchor() (a anchored, done func()) {
	e := &expectation{name: fmt.Sprint(r.prefix, "-anchor-", len(r.expected)), status: job.Cancelled, cancel: true}
	e.Job = job.Job{
		Cmd: "echo " + e.name + "; exec -a " + e.name + " sleep 600", Priority: job.High, Attempts: 10,
		Limits: job.Limits{Wall: job.Duration(10 * time.Minute), Memory: 128 * job.MiB},
	}
	a.id = r.Submit(e.Job)
	r.expected[a.id] = e
	testenv.Await(r.t, "a running job", func() bool {
		for _, a.member = range r.members {
			a.attempt = testenv.Query[int](r.t, r.Store, `
				SELECT coalesce(max(attempt), 0) FROM sandtrail.live JOIN audit.output_chunks USING (job_id, attempt)
				WHERE job_id = $1 AND worker = $2 AND stream = 'stdout'`, a.id, a.ID)
			if a.attempt > 0 {
				break
			}
		}
		return a.attempt > 0
	})
	return a, func() {
		_, err := r.Client.Cancel(r.t.Context(), job.Filter{IDs: []job.ID{a.id}})
		testenv.Must(r.t, err)
	}
}

// awaitRestart returns how long after since the anchor's next attempt began.
func (r *run) awaitRestart(a anchored, since time.Time) time.Duration {
	const next = " FROM audit.executions WHERE job_id = $1 AND attempt = $2 + 1"
	r.await("the next attempt", "SELECT"+next, a.id, a.attempt)
	return testenv.Query[time.Time](r.t, r.Store, "SELECT started_at"+next, a.id, a.attempt).Sub(since).Round(100 * time.Millisecond)
}

func (r *run) loseWorker(strike, mend func(*member)) string {
	a, done := r.anchor()
	defer done()
	struck, before := time.Now(), r.losses()
	strike(a.member)
	took := r.awaitRestart(a, struck)
	mend(a.member)
	r.slowest = max(r.slowest, took)
	return fmt.Sprintf("%d attempts lost on %s; one started again after %v", r.losses()-before, a.host, took)
}

func (r *run) drain() string {
	a, done := r.anchor()
	a.Signal(syscall.SIGTERM)
	r.await("the drain", "SELECT FROM sandtrail.workers WHERE id = $1 AND pause IS NOT NULL", a.ID)
	done()
	return r.replace(a.member)
}

func (r *run) handBack() string {
	a, done := r.anchor()
	defer done()
	struck := time.Now()
	a.Signal(syscall.SIGTERM)
	a.AwaitStderr("draining")
	a.Signal(syscall.SIGTERM)
	return fmt.Sprint(r.replace(a.member), "; its job started again after ", r.awaitRestart(a, struck))
}

func (r *run) replace(m *member) string {
	own := "sandtrail.owner=" + m.ID.String()
	if out := m.Wait(); out.Code != 0 || len(r.Boxes(own))+len(r.Volumes(own)) > 0 {
		r.t.Errorf("a worker ended with %d, and left %v %v:\n%s", out.Code, r.Boxes(own), r.Volumes(own), out.Stderr)
	}
	r.join(m)
	return "it left " + m.host + " clean"
}

func (r *run) flushRedis() string {
	options, err := redis.ParseURL(r.redis.URL)
	testenv.Must(r.t, err)
	server := redis.NewClient(options)
	defer server.Close()
	// A worker takes a task at once unless it is cut off, so the link is stalled until the flush.
	r.redisLink.Stall()
	defer r.redisLink.Mend()
	_, done := r.anchor()
	defer done()
	var keys *redis.StringSliceCmd
	_, err = server.TxPipelined(r.t.Context(), func(pipe redis.Pipeliner) error {
		keys = pipe.Keys(r.t.Context(), "asynq:*:t:*")
		return pipe.FlushAll(r.t.Context()).Err()
	})
	if testenv.Must(r.t, err); len(keys.Val()) == 0 {
		r.t.Error("there was no task")
	}
	return fmt.Sprint(len(keys.Val()), " tasks dropped")
}

func (r *run) restart(server *fault.Server, signal syscall.Signal) string {
	_, done := r.anchor()
	defer done()
	old, live := server.Pid(), testenv.Query[int](r.t, r.Store, "SELECT count(*) FROM sandtrail.live")
	server.Stop(signal)
	time.Sleep(r.outage())
	server.Start()
	r.Store.DB().Reset()
	// The producers' connections have died too, and each fails once.
	for _, tenant := range r.tenants {
		for range 8 {
			_, _ = tenant.Find(r.t.Context(), job.Filter{Limit: 1})
		}
	}
	return fmt.Sprintf("process %d became %d, with %d jobs under way", old, server.Pid(), live)
}

// sever makes links silent, and then either delivers what they held back or drops it.
func (r *run) sever(links ...*fault.Link) string {
	_, done := r.anchor()
	defer done()
	before := make([]int, len(links))
	for i, l := range links {
		before[i] = l.Stopped()
		l.Stall()
	}
	outage, drop, held := r.outage(), r.random.IntN(2) == 0, 0
	time.Sleep(outage)
	for i, l := range links {
		testenv.Await(r.t, "a write", func() bool { return l.Stopped() > before[i] })
		if held += l.Stopped() - before[i]; drop {
			l.Cut()
		}
		l.Mend()
	}
	return fmt.Sprintf("%d writes held for %v, and %s", held, outage, map[bool]string{true: "dropped", false: "delivered late"}[drop])
}

// outage may be longer than the lease in the long form.
func (r *run) outage() time.Duration {
	longest := r.lease / 2
	if *full {
		longest = r.lease * 3 / 2
	}
	return time.Duration(r.random.Int64N(int64(longest))).Round(100 * time.Millisecond)
}

func (r *run) loseEngine(strike, mend func()) string {
	a, done := r.anchor()
	defer done()
	const left = "SELECT attempts_left FROM sandtrail.live WHERE job_id = $1"
	struck, before := time.Now(), testenv.Query[int](r.t, r.Store, left, a.id)
	strike()
	r.await("the loss", "SELECT FROM audit.executions WHERE job_id = $1 AND attempt = $2 AND status = 'lost'", a.id, a.attempt)
	mend()
	took := r.awaitRestart(a, struck)
	if testenv.Query[int](r.t, r.Store, left, a.id) != before {
		r.t.Error("the job was blamed for the engine's fault")
	}
	return fmt.Sprint("a job started again after ", took, ", with no attempt spent")
}
