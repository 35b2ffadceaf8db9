// Package fleet_test holds many workers to the promises of docs/operations.md.
package fleet_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
	"github.com/sandtrail/sandtrail/tests/fleet/fault"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// together runs subtests at once, however few the cores: they spend their time waiting for leases.
func together(t *testing.T, tests map[string]func(*testing.T)) {
	var all sync.WaitGroup
	for name, test := range tests {
		all.Go(func() { t.Run(name, test) })
	}
	all.Wait()
}

// sleeper is a job that says "up" and then runs until it is stopped.
type sleeper struct {
	job.ID
	rig  *fault.Rig
	name string
}

func sleep(r *fault.Rig, j job.Job) sleeper {
	r.T.Helper()
	s := sleeper{rig: r, name: "sleeper-" + rand.Text()}
	j.Cmd, j.Limits.Wall = "echo up; exec -a "+s.name+" sleep 600", job.Duration(3*testenv.Patience)
	s.ID = r.Submit(j)
	return s
}

func (s sleeper) programs() []string { return fault.Programs(s.name)[s.name] }

// up returns once the program runs and its attempt's output is stored.
func (s sleeper) up() sleeper {
	s.rig.T.Helper()
	testenv.Await(s.rig.T, "a program", func() bool {
		return len(s.programs()) > 0 && testenv.Query[bool](s.rig.T, s.rig.Store, `
			SELECT EXISTS (SELECT FROM audit.output_chunks JOIN audit.executions USING (job_id, attempt)
			WHERE job_id = $1 AND status = 'running' AND stream = 'stdout')`, s.ID)
	})
	return s
}

func (s sleeper) cancel() {
	s.rig.T.Helper()
	_, err := s.rig.Client.Cancel(s.rig.T.Context(), job.Filter{IDs: []job.ID{s.ID}})
	testenv.Must(s.rig.T, err)
	if result := s.rig.Result(s.ID); result.Status != job.Cancelled || len(s.programs()) > 0 {
		s.rig.T.Errorf("a cancelled job is %s, with programs %v", result.Status, s.programs())
	}
}

// history lists a job's attempts, as in "a:lost b:succeeded".
func history(r *fault.Rig, id job.ID) string {
	r.T.Helper()
	return testenv.Query[string](r.T, r.Store,
		"SELECT coalesce(string_agg(host || ':' || status, ' ' ORDER BY attempt), '') FROM audit.executions WHERE job_id = $1", id)
}

func wantHistory(r *fault.Rig, id job.ID, want string) {
	r.T.Helper()
	if got := history(r, id); got != want {
		r.T.Errorf("the attempts are %q, want %q", got, want)
	}
}

func awaitHistory(r *fault.Rig, id job.ID, prefix string) {
	r.T.Helper()
	testenv.Await(r.T, "the attempts "+prefix, func() bool { return strings.HasPrefix(history(r, id), prefix) })
}

func awaitSQL(r *fault.Rig, what, query string, args ...any) {
	r.T.Helper()
	testenv.Await(r.T, what, func() bool { return testenv.Query[bool](r.T, r.Store, "SELECT EXISTS ("+query+")", args...) })
}

// echoes submits n jobs that each print their place.
func echoes(t testing.TB, c *client.Client, n int, like job.Job) []job.ID {
	t.Helper()
	jobs := make([]job.Job, n)
	for i := range jobs {
		jobs[i] = like
		jobs[i].Cmd += fmt.Sprint("echo ", i)
	}
	batch, err := c.SubmitBatch(t.Context(), jobs)
	testenv.Must(t, err)
	return batch.Jobs
}

func wantEchoes(r *fault.Rig, ids []job.ID) {
	r.T.Helper()
	awaitSQL(r, "the jobs' ends", "SELECT FROM audit.jobs WHERE job_id = ANY ($1) HAVING bool_and(finished_at IS NOT NULL)", ids)
	i := 0
	for result, err := range r.Client.Results(r.T.Context(), ids) {
		testenv.Must(r.T, err)
		if result.Status != job.Succeeded || result.Stdout != fmt.Sprintln(i) {
			r.T.Fatalf("job %d is %s (%s) with output %q", i, result.Status, result.Message, result.Stdout)
		}
		i++
	}
}

type status struct {
	store.Status
	Waiting []store.Wait
}

// awaitReason returns `worker status` once it gives the reason for which jobs wait.
func awaitReason(r *fault.Rig, reason string) (s status) {
	r.T.Helper()
	var waits []store.Wait
	r.T.Cleanup(func() {
		if r.T.Failed() {
			r.T.Logf("waiting: %+v", waits)
		}
	})
	testenv.Await(r.T, "the reason "+reason, func() bool {
		now, err := r.Store.Status(r.T.Context())
		testenv.Must(r.T, err)
		waits, err = r.Store.Waiting(r.T.Context(), now.Hosts)
		testenv.Must(r.T, err)
		if strings.Contains(fmt.Sprint(waits), reason) {
			testenv.Must(r.T, json.Unmarshal([]byte(r.OK("worker", "status", "--json")), &s))
		}
		return strings.Contains(fmt.Sprint(s.Waiting), reason)
	})
	return s
}

func writeFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	testenv.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
