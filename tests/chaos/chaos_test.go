// Package chaos_test runs jobs on three workers while it breaks each part of the fleet in turn.
package chaos_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/tests/fleet/fault"
)

var (
	full = flag.Bool("full", false, "run the long form, with 50,000 jobs and a Docker engine of its own")
	seed = flag.Uint64("seed", 1, "decides the jobs, and the order and length of the faults")
)

const tenantCap = 2

var hosts = map[string]struct {
	slots  int64
	memory job.Size
}{"a": {3, 512 * job.MiB}, "b": {2, 384 * job.MiB}}

// member is a place in the fleet that a worker process fills.
type member struct {
	fault.Worker
	host     string
	postgres *fault.Link
	through  string
}

type run struct {
	*fault.Rig
	t      *testing.T
	random *rand.Rand
	lease  time.Duration

	postgres, redis       *fault.Server
	engine                *fault.Engine
	redisLink, engineLink *fault.Link
	links                 []string
	members               []*member

	tenants []*client.Client
	// prefix begins the name of each program that can be seen from outside its box.
	prefix   string
	expected map[job.ID]*expectation
	// slowest is the longest that a lost worker's job took to start again.
	slowest time.Duration
	// undisturbed counts the attempts that no fault was near.
	undisturbed int
}

func TestMain(m *testing.M) { testenv.Main(m) }

func TestChaos(t *testing.T) {
	r := newRun(t)
	plan, wave := faults, 25
	if *full {
		plan = append(plan, engineFaults...)
		plan = append(plan, plan...)
		wave = 50_000/len(plan) + 1
	}
	r.random.Shuffle(len(plan), func(i, j int) { plan[i], plan[j] = plan[j], plan[i] })
	// The jobs are drawn first, so that no timing can change them.
	waves := make([][]*expectation, len(plan))
	for i := range waves {
		waves[i] = r.draw(i, wave)
	}

	began, stopWatching := time.Now(), r.watchPrograms()
	for i, f := range plan {
		r.submit(waves[i], r.tenants[i%len(r.tenants)])
		proof := f.strike(r)
		t.Logf("%4.0fs  %s: %s", time.Since(began).Seconds(), f.name, proof)
		if *full {
			r.finishWave()
		}
	}
	r.await("every job's end", "SELECT FROM sandtrail.live HAVING count(*) = 0")
	took := time.Since(began)
	r.checkResults(stopWatching())
	fault.CheckRecord(t, r.Store)
	r.checkLimits()
	r.await("the seal", "SELECT FROM sandtrail.unsealed HAVING count(*) = 0")
	verified := r.Run("audit", "verify")
	if t.Logf("audit verify: %s%s", verified.Stdout, verified.Stderr); verified.Code != 0 {
		t.Errorf("audit verify ended with %d", verified.Code)
	}
	r.checkNothingIsLeft()
	t.Logf("seed %d: %d jobs and %d faults in %v; a lost worker's jobs started again within %v of a %v lease",
		*seed, len(r.expected), len(plan), took.Round(time.Second), r.slowest.Round(100*time.Millisecond), r.lease)
	if *full && r.slowest > 5*time.Second {
		t.Error("that is past the promised 5 s")
	}
	if *full {
		t.Logf("%d attempts ran between faults", r.undisturbed)
	}
}

// finishWave lets the queued jobs end. Any attempt that starts once the fault is a lease in the past, and is lost, is lost falsely.
func (r *run) finishWave() {
	calm := time.Now().Add(r.lease)
	for left := -1; left != 0; {
		before := left
		testenv.Await(r.t, "the end of a job", func() bool {
			time.Sleep(200 * time.Millisecond)
			left = testenv.Query[int](r.t, r.Store, "SELECT count(*) FROM sandtrail.live")
			return left != before
		})
	}
	const since = " FROM audit.executions WHERE started_at > $1"
	r.undisturbed += testenv.Query[int](r.t, r.Store, "SELECT count(*)"+since, calm)
	if lost := testenv.Query[[]string](r.t, r.Store, "SELECT array_agg(message)"+since+" AND status = 'lost'", calm); len(lost) > 0 {
		r.t.Errorf("attempts were lost with no fault: %q", lost)
	}
}

func newRun(t *testing.T) *run {
	r := &run{
		t: t, random: rand.New(rand.NewPCG(*seed, 0)), lease: fault.Lease, postgres: fault.NewPostgres(t), redis: fault.NewRedis(t),
		prefix: "chaos-" + job.NewID().String(), expected: map[job.ID]*expectation{},
	}
	key := filepath.Join(t.TempDir(), "ledger.key")
	variables := []string{
		"SANDTRAIL_LEDGER_KEY=" + key, "SANDTRAIL_LEDGER_PUBLIC_KEY=" + key + ".pub", "SANDTRAIL_LEDGER_CHECKPOINTS=" + t.TempDir(),
	}
	if *full {
		r.engine = fault.NewEngine(t, "sandtrail/bash")
		variables = append(variables, "DOCKER_HOST="+r.engine.Host, "SANDTRAIL_POOL_WARM=bash")
	}
	r.Rig = fault.Adopt(t, r.postgres.URL, r.redis.URL, append(variables, "SANDTRAIL_LEASE="+r.lease.String())...)
	r.OK("worker", "keys", "ledger", "create")
	r.OK("worker", "tenants", "set", "capped", "--max-running", fmt.Sprint(tenantCap))
	r.tenants = []*client.Client{r.Client, r.Tenant("capped"), r.Client}

	r.links = make([]string, 2)
	r.redisLink, r.links[0] = r.RedisLink()
	r.engineLink, r.links[1] = r.EngineLink()
	for _, host := range []string{"a", "a", "b"} {
		m := &member{host: host}
		m.postgres, m.through = r.PostgresLink()
		r.members = append(r.members, m)
		r.join(m)
	}
	return r
}

func (r *run) join(m *member) {
	limits := hosts[m.host]
	m.Worker = r.Join(m.host, fmt.Sprint(limits.slots), append([]string{m.through, "SANDTRAIL_MEMORY_BUDGET=" + limits.memory.String()}, r.links...)...)
}

func (r *run) holds(query string, args ...any) bool {
	r.t.Helper()
	return testenv.Query[bool](r.t, r.Store, "SELECT EXISTS ("+query+")", args...)
}

func (r *run) await(what, query string, args ...any) {
	r.t.Helper()
	testenv.Await(r.t, what, func() bool { return r.holds(query, args...) })
}

func (r *run) checkLimits() {
	for host, limits := range hosts {
		jobs, memory := fault.Peak(r.t, r.Store, "host", host)
		r.t.Logf("host %s ran at most %d of %d jobs, and %v of %v", host, jobs, limits.slots, memory, limits.memory)
		if jobs > limits.slots || memory > limits.memory {
			r.t.Errorf("host %s passed a limit", host)
		}
	}
	jobs, _ := fault.Peak(r.t, r.Store, "tenant", "capped")
	if r.t.Logf("the capped tenant ran at most %d of %d jobs", jobs, tenantCap); jobs > tenantCap {
		r.t.Error("the tenant passed its cap")
	}
}

func (r *run) checkNothingIsLeft() {
	testenv.Await(r.t, "the sweep of dead workers' boxes", func() bool {
		time.Sleep(300 * time.Millisecond)
		left := 0
		for _, m := range r.members {
			left -= len(r.Volumes("sandtrail.owner=" + m.ID.String()))
		}
		return left+len(r.Volumes()) == 0
	})
	for _, m := range r.members {
		m.Signal(syscall.SIGTERM)
	}
	for _, m := range r.members {
		if out := m.Wait(); out.Code != 0 {
			r.t.Errorf("a worker ended with %d:\n%s", out.Code, out.Stderr)
		}
	}
	if left := fmt.Sprint(r.Boxes(), r.Volumes(), fault.Programs(r.prefix)); left != "[] [] map[]" {
		r.t.Errorf("left behind: %s", left)
	}
}
