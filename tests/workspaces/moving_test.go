package workspaces_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
	"github.com/sandtrail/sandtrail/tests/fleet/fault"
)

// TestAWorkspaceOutlivesItsHosts keeps its snapshots in a blob store, and moves between backends.
func TestAWorkspaceOutlivesItsHosts(t *testing.T) {
	bucket, _ := testenv.BlobStore(t)
	r := newRig(t, "SANDTRAIL_BLOBS_URL="+bucket.URL(), "SANDTRAIL_LEASE="+fault.Lease.String(), "SANDTRAIL_WORKSPACES_SNAPSHOT_INTERVAL=1s")
	u := r.user(t, "")
	next := func(word, host string, notices ...string) {
		t.Helper()
		// A busy machine may cost a worker its lease, so the command can be repeated.
		got := u.do(job.Job{Cmd: fmt.Sprintf("touch %s; ls -d [0-9]* | xargs", word), Attempts: 5})
		equal(t, "the host", got.Host, host)
		equal(t, "the files", len(strings.Fields(u.succeeded(got))), int(word[0]-'0'))
		mentions(t, got.Notices, notices...)
	}
	awaitSaved := func() {
		t.Helper()
		files := len(u.sh("find . -printf x 2> /dev/null; :")) + 1 // It cannot see into one folder.
		testenv.Await(t, "a snapshot", func() bool {
			return testenv.Query[bool](t, r.Store, "SELECT EXISTS (SELECT FROM sandtrail.snapshots WHERE files = $1)", files)
		})
	}

	a := r.join("a")
	u.sh(oddTree)
	next("1", "a")
	want, server := u.sh(describeExactly), u.start(job.Job{Cmd: "echo up; sleep 1000"})
	a.Signal(syscall.SIGTERM)
	equal(t, "the exit code of a drain", a.Wait().Code, 0)
	mentions(t, u.wait(server), "cancelled", "its worker was stopping")

	b := r.join("b", "SANDTRAIL_BACKEND=bubblewrap")
	moved := u.do(job.Job{Cmd: describeExactly, Attempts: 5})
	mentions(t, moved.Notices, "its worker was stopping", "now has the image host:")
	if os.Geteuid() == 0 { // Otherwise its files are in memory, which counts blocks and folders differently.
		equal(t, "the tree on another backend", u.succeeded(moved), want)
	}
	next("2", "b")
	awaitSaved()

	// A worker that was given up on can write nothing when it wakes.
	holding := testenv.Query[job.ID](t, r.Store, "SELECT holding FROM sandtrail.workspaces")
	u.sh("(while sleep 0.1; do date +%N > ticks; done) &> /dev/null &")
	awaitSaved()
	b.Signal(syscall.SIGSTOP)
	c := r.join("c", "SANDTRAIL_WORKSPACES_IDLE_TIMEOUT=1s")
	next("3", "c", "the worker on b stopped answering, so the workspace came back from its snapshot of")
	u.awaitState("w", job.WorkspacePaused)
	latest := testenv.Query[job.ID](t, r.Store, "SELECT snapshot FROM sandtrail.workspaces")
	b.Signal(syscall.SIGCONT)
	b.Signal(syscall.SIGTERM)
	b.Wait()
	equal(t, "the latest snapshot", testenv.Query[job.ID](t, r.Store, "SELECT snapshot FROM sandtrail.workspaces"), latest)
	packs, err := r.Store.PacksOf(store.Holding{ID: holding}, nil)
	u.must(err)
	fails(t, packs.Commit(u.ctx, store.SavedSnapshot{ID: job.NewID()}, nil), store.ErrFenced)
	next("4", "c", "because it was idle")

	c.Signal(syscall.SIGTERM)
	c.Wait()
	r.join("d")
	next("5", "d")
	awaitSaved()
	r.RemoveBoxes()
	next("6", "d", "box on d died")
	equal(t, "the packs in Postgres", testenv.Query[int](t, r.Store, "SELECT count(*) FROM sandtrail.packs WHERE NOT external"), 0)
	r.verify()
}

func TestTheDiskIsALimitOfItsOwn(t *testing.T) {
	r := newRig(t, "SANDTRAIL_WORKSPACES_MAX=1", "SANDTRAIL_LEASE=10s")
	u := r.user(t, "")
	r.join("a")
	got := u.do(job.Job{Limits: job.Limits{Memory: 32 * job.MiB, Disk: 100 * job.MiB}, Cmd: `
		head -c 90M /dev/zero > fits && echo fits; head -c 20M /dev/zero > more; du -sm . | cut -f1; stat -f -c %c .; stat -f -c %f .`})
	var megabytes, files, freeBlocks int
	_, err := fmt.Sscanf(u.succeeded(got), "fits\n%d\n%d\n%d\n", &megabytes, &files, &freeBlocks)
	if u.must(err); megabytes < 97 || megabytes > 102 || files < 25600 || files > 25700 || len(got.Notices) > 0 {
		t.Errorf("got %+v", got)
	}
	// The kernel keeps 2% for itself. What is free beyond that is the room that restoring may need.
	if mentions(t, got.Stderr, "No space left"); freeBlocks < 25600*2/100+150 {
		t.Errorf("a full disk has only %d blocks in reserve", freeBlocks)
	}

	// On a full host, a workspace that is idle makes room.
	u.succeeded(u.do(job.Job{Workspace: "second", Cmd: "true"}))
	mentions(t, u.do(job.Job{Cmd: "stat -c %s fits"}), "Stdout:94371840\n", "to make room for another")
}
