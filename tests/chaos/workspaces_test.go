package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/tests/fleet/fault"
)

// changeFiles changes some of a tree in place, adds to it and takes from it. digestFiles hashes all of it.
const (
	changeFiles = `mkdir -p d$1; for i in $(seq 200); do echo $1 $i > d$1/$i; done; head -c 12M /dev/urandom > large$(($1 % 3))
		echo $1 >> log; rm -rf d$(($1 - 4)); ` + digestFiles
	digestFiles = `(find . -printf '%p %y %m %T@\n' | sort; find . -type f | sort | xargs -r cat) | sha256sum`
)

// workspaceRun has two workers, and kills the one that holds the workspace.
type workspaceRun struct {
	*fault.Rig
	t       *testing.T
	workers map[string]fault.Worker
}

// TestWorkspaceChaos kills workers in the middle of snapshots and of resumes. Whatever a snapshot acknowledged must
// be in the workspace afterwards, and in any workspace that starts from that snapshot.
func TestWorkspaceChaos(t *testing.T) {
	rounds, random := 1, rand.New(rand.NewPCG(*seed, 1))
	if *full {
		rounds = 12
	}
	// Only the test takes snapshots, so the workspace can come back to just two states.
	r := &workspaceRun{t: t, Rig: fault.NewRig(t, "SANDTRAIL_WORKSPACES_SNAPSHOT_INTERVAL=1h"), workers: map[string]fault.Worker{}}
	for _, host := range []string{"a", "b"} {
		r.workers[host] = r.Join(host, "2")
	}
	w, kept := r.Client.Workspace("w"), map[job.ID]string{}
	for round := range rounds {
		acknowledged := r.digest("w", changeFiles, 2*round)
		snapshot, err := w.Snapshot(t.Context())
		if testenv.Must(t, err); len(snapshot.Notices) == 0 {
			kept[snapshot.ID] = acknowledged
		}

		// The lock holds the worker at its first part or at its commit, so the kill is sure to hit.
		changed := r.digest("w", changeFiles, 2*round+1)
		table := []string{"parts", "snapshots"}[random.IntN(2)]
		host := r.killAt(table, func() {
			if _, err := w.Snapshot(t.Context()); err == nil {
				t.Error("a snapshot was acknowledged by a worker that had been killed")
			}
		})
		// The statement that waited may still commit.
		back := r.digest("w", digestFiles, 0)
		if back != acknowledged && (back != changed || table == "parts") {
			t.Fatalf("after a kill at %s the workspace has %s; %s was acknowledged, and %s was being saved", table, back, acknowledged, changed)
		}
		t.Logf("round %d: killed %s in a snapshot, waiting for %s; came back to the newer state: %t", round, host, table, back == changed)

		testenv.Must(t, w.Pause(t.Context()))
		host = r.killAt("parts", func() {
			if _, err := w.Stat(t.Context(), "log"); err != nil {
				t.Errorf("a call did not outlast the kill: %v", err)
			}
		})
		if got := r.digest("w", digestFiles, 0); got != back {
			t.Fatalf("after a kill in a resume the workspace has %s, and had %s", got, back)
		}
		t.Logf("round %d: killed %s in a resume", round, host)
	}
	for id, want := range kept {
		result, err := r.Client.CreateWorkspace(t.Context(), job.WorkspaceSpec{Name: "copy", From: id})
		if testenv.Must(t, err); r.digest("copy", digestFiles, 0) != want {
			t.Errorf("the snapshot %s has changed: %+v", id, result.Outcome)
		}
		testenv.Must(t, errors.Join(r.Client.CloseWorkspace(t.Context(), "copy"), r.Client.DeleteSnapshot(t.Context(), id)))
	}
	testenv.Must(t, r.Client.CloseWorkspace(t.Context(), "w"))
	if left := testenv.Query[int](t, r.Store, "SELECT count(*) FROM sandtrail.packs"); left > 0 || len(kept) == 0 {
		t.Errorf("%d packs are left, of %d snapshots", left, len(kept))
	}
	t.Logf("%d workers killed; all %d acknowledged snapshots restored exactly", 2*rounds, len(kept))
}

func (r *workspaceRun) digest(workspace, cmd string, step int) string {
	r.t.Helper()
	result := r.Do(job.Job{Workspace: workspace, Cmd: cmd, Args: []string{fmt.Sprint(step)}, Limits: job.Limits{Wall: job.Duration(testenv.Patience)}})
	if result.Status != job.Succeeded {
		r.t.Fatalf("got %+v", result)
	}
	return result.Stdout
}

// killAt locks a table, starts a call, and once a worker waits for the lock, kills the workspace's and replaces it.
func (r *workspaceRun) killAt(table string, call func()) (host string) {
	tx, err := r.Store.DB().Begin(r.t.Context())
	testenv.Must(r.t, err)
	_, err = tx.Exec(r.t.Context(), "LOCK sandtrail."+table)
	testenv.Must(r.t, err)
	var calling sync.WaitGroup
	defer calling.Wait()
	defer tx.Rollback(context.Background()) //nolint:errcheck // It only unlocks.
	calling.Go(call)
	testenv.Await(r.t, "a worker to wait for "+table, func() bool {
		return testenv.Query[bool](r.t, r.Store, `SELECT EXISTS (SELECT FROM pg_stat_activity
			WHERE datname = current_database() AND wait_event_type = 'Lock' AND query ~ 'put_part|commit_snapshot|read_pack')`)
	})
	host = testenv.Query[string](r.t, r.Store, "SELECT host FROM sandtrail.workspaces WHERE name = 'w'")
	r.workers[host].Kill()
	testenv.Must(r.t, tx.Rollback(r.t.Context()))
	r.workers[host] = r.Join(host, "2")
	return host
}
