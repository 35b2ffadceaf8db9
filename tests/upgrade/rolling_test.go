//go:build upgrade

package upgrade_test

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
	"github.com/sandtrail/sandtrail/tests/fleet/fault"
)

// fleet is a database that the release made, with a login for each role, as in production.
type fleet struct {
	databaseURL, redisURL string
	db                    *store.Store
	// These shells run today's programs.
	owner, worker, api, producer testenv.Shell
}

func newReleasedFleet(t *testing.T) *fleet {
	f, keys := &fleet{databaseURL: testenv.EmptyDatabase(t), redisURL: testenv.Redis(t)}, t.TempDir()
	shell := testenv.NewShell(t, "SANDTRAIL_REDIS_URL="+f.redisURL, "SANDTRAIL_POOL_WARM=none", "SANDTRAIL_ACTOR=tester")
	withKeys := shell.With("SANDTRAIL_LEDGER_KEY="+filepath.Join(keys, "ledger.key"), "SANDTRAIL_LEDGER_PUBLIC_KEY="+filepath.Join(keys, "ledger.key.pub"),
		"SANDTRAIL_LEDGER_CHECKPOINTS="+t.TempDir(), "SANDTRAIL_SECRETS_KEY="+filepath.Join(keys, "secrets.key"))
	f.owner, f.db = withKeys.With("SANDTRAIL_DATABASE_URL="+f.databaseURL), testenv.Store(t, f.databaseURL)
	for _, command := range []string{"worker migrate", "worker keys ledger create", "worker keys secrets create"} {
		runLine(released(f.owner), command)
	}
	f.worker, f.api, f.producer = f.login(withKeys, "worker"), f.login(shell, "api"), f.login(shell, "producer")
	return f
}

func (f *fleet) login(s testenv.Shell, role string) testenv.Shell {
	name, password := role+"_"+strings.ToLower(rand.Text()), rand.Text()
	_, err := f.db.DB().Exec(s.T.Context(), fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s' IN ROLE sandtrail_%s", name, password, role))
	testenv.Must(s.T, err)
	address, err := url.Parse(f.databaseURL)
	testenv.Must(s.T, err)
	address.User = url.UserPassword(name, password)
	return s.With("SANDTRAIL_DATABASE_URL=" + address.String())
}

var loopbackURL = regexp.MustCompile(`http://127\.0\.0\.1:\d+`)

// startAPI returns the URL of a new `worker api`.
func startAPI(s testenv.Shell) string {
	api := s.Start("worker", "api", "--listen", "127.0.0.1:0")
	api.AwaitStderr("api ready")
	return loopbackURL.FindString(api.Stderr())
}

// tryProducers has each producer run a job of each kind. All must run once, on one of the hosts.
func (f *fleet) tryProducers(t *testing.T, stage string, producers map[string]producer, hosts ...string) {
	for _, name := range slices.Sorted(maps.Keys(producers)) {
		p, run := producers[name], stage+"-"+name
		passed := t.Run(run, func(t *testing.T) {
			p.shell.T = t
			p.run(p.shell, run)
			reader := released(f.producer) // Today's refuses a database that is not migrated.
			reader.T = t
			for _, r := range decodeResults(t, reader.OK("enqueue", "result", "--label", "run="+run)) {
				if r.Attempt != 1 || !slices.Contains(hosts, r.Host) {
					t.Errorf("job %s ended in attempt %d on %q, want attempt 1 on one of %q", r.ID, r.Attempt, r.Host, hosts)
				}
			}
		})
		if !passed {
			t.FailNow() // The others would probably each wait in vain for the same reason.
		}
	}
}

// TestRollingUpgrade follows "Upgrade" in docs/operations.md, and tries every producer at each stage.
func TestRollingUpgrade(t *testing.T) {
	t.Parallel()
	f := newReleasedFleet(t)
	oldProducer, key := released(f.producer), released(f.owner).OK("worker", "keys", "create", "--actor", "tester")
	oldWorker := released(f.worker).Worker("run", "--host", "a", "--slots", "2")
	oldAPI := overHTTP(oldProducer, startAPI(released(f.api)), key)

	// The migration meets a running job, an open workspace, and connections that have prepared their statements.
	f.tryProducers(t, "unmigrated", map[string]producer{"old-enqueue-old-api": {oldAPI, useEnqueue}}, "a")
	oldProducer.OK("enqueue", "run", "--workspace", "lasting", "--cmd", "echo kept > file")
	running := startLongJob(oldProducer)
	f.owner.OK("worker", "migrate")
	awaitMoreOutput(f.producer, running)
	equal(t, "the workspace from before the migration", f.producer.OK("enqueue", "workspace", "get", "lasting", "file"), "kept\n")
	f.producer.OK("enqueue", "workspace", "close", "lasting")
	cancel(f.producer, running, 1, "a")

	newAPI, rebuilt := overHTTP(f.producer, startAPI(f.api), key), buildProducer(t)
	producers := map[string]producer{
		"old-enqueue-direct":  {oldProducer, useEnqueue},
		"old-enqueue-old-api": {oldAPI, useEnqueue},
		"old-enqueue-new-api": {released(newAPI), useEnqueue},
		"old-client-direct":   {oldProducer, useGoClient},
		"old-client-new-api":  {released(newAPI), useGoClient},
		"new-enqueue-direct":  {f.producer, useEnqueue},
		"new-enqueue-new-api": {newAPI, useEnqueue},
		"new-client-direct":   {f.producer.From(rebuilt), useGoClient},
	}
	f.tryProducers(t, "old-worker", producers, "a")
	f.checkLargeContent(t, "old-worker")
	awaitSealed(f.owner) // So far only the release's worker has had the key.

	newWorker := f.worker.Worker("run", "--host", "b", "--slots", "2")
	f.checkBothHostsWork(t)
	f.tryProducers(t, "both-workers", producers, "a", "b")
	awaitSealed(f.owner)
	stop(t, newWorker)

	const requireSignatures = "worker keys ledger require-signatures"
	if out := f.owner.Run("worker", strings.Fields(requireSignatures)[1:]...); !strings.Contains(out.Stderr, "workers on a do not sign") {
		t.Errorf("requiring signatures beside the release's worker gave %+v", out)
	}
	newWorker = f.replaceWorker(t, oldWorker)
	runLine(f.owner, requireSignatures)
	if out := released(f.worker).Run("worker", "run", "--slots", "1"); !strings.Contains(out.Stderr, "requires workers to sign") {
		t.Errorf("the release's worker, once signatures are required, gave %+v", out)
	}
	f.tryProducers(t, "new-worker", producers, "a")
	f.checkLargeContent(t, "new-worker")
	awaitSealed(f.owner)
	stop(t, newWorker)
	f.owner.OK("audit", "verify")
	equal(t, "jobs that did not end in their first attempt", testenv.Query[int](t, f.db, `
		SELECT count(*) FROM audit.jobs j WHERE finished_at IS NULL OR (SELECT count(*) FROM audit.executions WHERE job_id = j.job_id) <> 1`), 0)
}

// checkLargeContent has each version read files that the other stored, since today's keeps them in parts.
func (f *fleet) checkLargeContent(t *testing.T, stage string) {
	for i, s := range []testenv.Shell{released(f.producer), f.producer} {
		input := strings.Repeat(fmt.Sprintln(stage, i), 200_000)
		got := decodeResults(t, s.Pipe(input, "enqueue", "run", "--json", "--cmd", "tr a-z A-Z >out", "--output", "out").Stdout)
		equal(t, "a large file came back whole", got[0].Files["out"] == strings.ToUpper(input), true)
	}
}

// checkBothHostsWork needs the release's worker on host a and today's on b, with two slots each.
func (f *fleet) checkBothHostsWork(t *testing.T) {
	// Four jobs fill every slot. One of each host's is then cancelled, so that the two workers race for a backlog.
	byHost := map[string][]string{}
	for _, s := range []testenv.Shell{released(f.producer), f.producer, released(f.producer), f.producer} {
		id := startLongJob(s)
		host := decodeResults(t, s.OK("enqueue", "result", id))[0].Host
		byHost[host] = append(byHost[host], id)
	}
	if len(byHost["a"]) != 2 || len(byHost["b"]) != 2 {
		t.Fatalf("the hosts run %v", byHost)
	}
	backlog := strings.Repeat(`{"cmd": "echo once"}`+"\n", 40)
	ids := strings.Fields(batch(released(f.producer), backlog, "--detach") + batch(f.producer, backlog, "--detach"))
	f.producer.OK("enqueue", "cancel", byHost["a"][0], byHost["b"][0])
	for _, r := range decodeResults(t, f.producer.OK("enqueue", append([]string{"result", "--wait"}, ids...)...)) {
		equal(t, "a job of the backlog", fmt.Sprint(r.Attempt, " ", r.Stdout), "1 once\n")
	}
	cancel(f.producer, byHost["a"][1], 1, "a")
	cancel(released(f.producer), byHost["b"][1], 1, "b")
}

// replaceWorker starts today's worker on host a while the release's still runs a job there. The two must
// share the host's two slots.
func (f *fleet) replaceWorker(t *testing.T, oldWorker *testenv.Process) *testenv.Process {
	onOld := startLongJob(f.producer)
	newWorker := f.worker.Worker("run", "--host", "a", "--slots", "2")
	oldWorker.Signal(syscall.SIGTERM)
	oldWorker.AwaitStderr("draining")
	for _, r := range decodeResults(t, batch(released(f.producer), strings.Repeat(`{"cmd": "sleep 0.2"}`+"\n", 6))) {
		equal(t, "a job beside the draining worker", r.Status, job.Succeeded)
	}
	cancel(f.producer, onOld, 1, "a")
	equal(t, "the exit code of the release's worker", oldWorker.Wait().Code, 0)
	peak, _ := fault.Peak(t, f.db, "host", "a")
	equal(t, "the most jobs that the host ran at once", peak, 2)
	return newWorker
}

func TestTodaysWorkerTakesOverFromAKilledOne(t *testing.T) {
	t.Parallel()
	f := newReleasedFleet(t)
	oldWorker := released(f.worker).Worker("run", "--host", "a", "--slots", "1")
	running := startLongJob(released(f.producer), "--secret", secret, "--setup", `[ "${S^^}" = SEALED-VALUE ]`)
	oldWorker.Signal(syscall.SIGKILL)
	oldWorker.Wait()

	f.owner.OK("worker", "migrate")
	rig := fault.Adopt(t, f.databaseURL, f.redisURL) // It removes the boxes that are left at the end.
	leftBehind := rig.Boxes()
	f.worker.Worker("run", "--host", "a", "--slots", "1")
	testenv.Await(t, "the job's second attempt", func() bool {
		return testenv.Query[bool](t, f.db, "SELECT EXISTS (SELECT FROM audit.output_chunks WHERE job_id = $1 AND attempt = 2 AND stream = 'stdout')", running)
	})
	cancel(released(f.producer), running, 2, "a")
	testenv.Await(t, "the removal of the killed worker's boxes", func() bool {
		return !slices.ContainsFunc(rig.Boxes(), func(box string) bool { return slices.Contains(leftBehind, box) })
	})
	awaitSealed(f.owner)
}
