package worker

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/internal/lib/wscall"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// holdingState is how far a holding has come. It goes back only from stopping to open, if a pause fails.
type holdingState int

const (
	opening holdingState = iota + 1
	open
	stopping
	ended
)

// maxCalls bounds the direct calls and connections that a workspace has open.
const maxCalls = 1000

// workspace is one that this worker holds. Postgres decides which jobs run in it.
type workspace struct {
	// Holding is filled in by the first attempt, before the state is open.
	store.Holding
	backend *backend
	box     executor.Workspace
	// secret is what a direct call must show.
	secret  string
	network workspaceNetwork
	// transfers has a token for each call that works on files, and watches for each watch.
	transfers, watches chan struct{}
	snapshots          snapshotState

	// ending is held to pause or release the workspace. inUpkeep says that upkeep has a task under way for it.
	ending   sync.Mutex
	inUpkeep atomic.Bool

	mu      sync.Mutex
	changed sync.Cond
	state   holdingState
	jobs    map[job.ID]*workspaceAttempt
	calls   map[*context.CancelFunc]bool
	// narrowed says that a job with a narrower network than the workspace's is running.
	narrowed bool
	usedAt   time.Time
	// dirtySince is zero if no file can have changed since the last snapshot began.
	dirtySince time.Time
	notices    []string
}

// workspaceAttempt is an attempt in a workspace, until its end has been recorded.
type workspaceAttempt struct {
	kill      context.CancelCauseFunc
	isProcess bool
	// The workspace's mutex guards the rest. running is cleared once the attempt has done with the box.
	running bool
	input   *processInput
}

func newWorkspace(id job.ID, b *backend) *workspace {
	held := &workspace{
		Holding: store.Holding{ID: id}, backend: b, secret: rand.Text(), state: opening, usedAt: time.Now(),
		jobs: map[job.ID]*workspaceAttempt{}, calls: map[*context.CancelFunc]bool{}, transfers: make(chan struct{}, 16), watches: make(chan struct{}, 8),
	}
	held.changed.L = &held.mu
	return held
}

// locked makes a change under the mutex, and wakes those who wait for one.
func (held *workspace) locked(change func()) {
	held.mu.Lock()
	defer held.mu.Unlock()
	change()
	held.changed.Broadcast()
}

func (held *workspace) is(state holdingState) bool {
	held.mu.Lock()
	defer held.mu.Unlock()
	return held.state == state
}

// touch notes a use. The mutex must be held.
func (held *workspace) touch(mayWrite bool) {
	if held.usedAt = time.Now(); mayWrite && held.dirtySince.IsZero() {
		held.dirtySince = held.usedAt
	}
}

// enter admits an attempt, unless the workspace is being paused or has ended.
func (held *workspace) enter(a *store.Attempt, kill context.CancelCauseFunc) (entered bool) {
	held.locked(func() {
		if entered = held.state < stopping; entered {
			held.jobs[a.ID] = &workspaceAttempt{kill: kill, isProcess: a.Job.Process, running: true}
			held.touch(true)
		}
	})
	return entered
}

// count returns how many attempts match. The mutex must be held.
func (held *workspace) count(matches func(*workspaceAttempt) bool) (n int) {
	for _, o := range held.jobs {
		if matches(o) {
			n++
		}
	}
	return n
}

func isRunning(o *workspaceAttempt) bool { return o.running }

// beginCall returns the context of a direct call, which a pause ends.
func (held *workspace) beginCall(ctx context.Context, mayWrite bool) (_ context.Context, end func(), refusal *wscall.Error) {
	held.mu.Lock()
	defer held.mu.Unlock()
	if held.state != open {
		return nil, nil, errMoved
	} else if len(held.calls) >= maxCalls {
		return nil, nil, wscall.Errorf(wscall.Failed, "the workspace has %d calls and connections open, which is the most that it may", maxCalls)
	}
	ctx, cancel := context.WithCancel(ctx)
	held.calls[&cancel] = true
	held.touch(mayWrite)
	return ctx, func() {
		cancel()
		held.locked(func() {
			delete(held.calls, &cancel)
			held.touch(mayWrite)
		})
	}, nil
}

// stop has the workspace take nothing more, and ends all jobs and calls in it, unless keep, which is called with the
// mutex held, returns true. It returns once the jobs have done with the box.
func (held *workspace) stop(cause error, keep func() bool) (stopped bool) {
	held.mu.Lock()
	defer held.mu.Unlock()
	if keep != nil && keep() {
		return false
	}
	held.state = stopping
	for cancel := range held.calls {
		(*cancel)()
	}
	for _, o := range held.jobs {
		o.kill(cause)
	}
	for held.count(isRunning) > 0 {
		held.changed.Wait()
	}
	return true
}

// addNotice adds a sentence for the next result.
func (held *workspace) addNotice(notices ...string) {
	held.locked(func() {
		for _, notice := range notices {
			if !slices.Contains(held.notices, notice) {
				held.notices = append(held.notices[max(len(held.notices)-8, 0):], notice)
			}
		}
	})
}
