package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/queue"
	"github.com/sandtrail/sandtrail/store"
)

// minIdleToEvict is how long a workspace must have been unused before it is paused to make room for another.
const minIdleToEvict = time.Second

// pauseCause is why the jobs in a workspace were ended.
type pauseCause string

func (c pauseCause) Error() string { return "the workspace was paused " + string(c) }

const (
	pausedOnRequest pauseCause = "on request"
	pausedIdle      pauseCause = "because it was idle"
	pausedCrowded   pauseCause = "to make room for another"
	pausedDraining  pauseCause = "because its worker was stopping"
)

// maintainWorkspaces saves, pauses and releases this worker's workspaces until ctx ends, and then destroys the rest.
func (w *Worker) maintainWorkspaces(ctx context.Context) {
	var tasks sync.WaitGroup
	w.repeat(ctx, w.Lease/heartbeatsPerLease, w.upkeepDue, func(call context.Context) error {
		return w.reconcileWorkspaces(call, func(held *workspace, task func(context.Context)) {
			if held.inUpkeep.CompareAndSwap(false, true) {
				tasks.Go(func() {
					defer held.inUpkeep.Store(false)
					task(ctx)
				})
			}
		})
	})
	tasks.Wait()
	for _, held := range w.heldWorkspaces() {
		w.releaseBecause(ctx, held, fmt.Sprintf("the worker on %s was stopped at once", w.Host))
	}
}

// awaitWorkspaces returns once a draining worker has paused all of its workspaces, or ctx ends.
func (w *Worker) awaitWorkspaces(ctx context.Context) {
	for signal(w.upkeepDue); ctx.Err() == nil && (len(w.heldWorkspaces()) > 0 || w.processCount.Load() > 0); {
		time.Sleep(10 * time.Millisecond)
	}
}

func (w *Worker) heldWorkspaces() map[job.ID]*workspace {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.workspaces)
}

// reconcileWorkspaces compares what this worker holds with what Postgres says it does, and starts what is due.
func (w *Worker) reconcileWorkspaces(ctx context.Context, start func(*workspace, func(context.Context))) error {
	unlisted := w.heldWorkspaces()
	states, err := w.Store.Holdings(ctx, w.identity())
	if err != nil {
		return err
	}
	var (
		all    = w.heldWorkspaces()
		oldest *workspace
		idlest = minIdleToEvict
	)
	for _, state := range states {
		held := all[state.ID]
		if held == nil && !state.Opening { // The answer to its claim was lost.
			err = errors.Join(err, w.Store.EndHolding(ctx, state.ID, "", ""))
		}
		if held == nil || state.Closed {
			continue
		}
		delete(unlisted, state.ID)
		if task := w.dueTask(held, state); task != nil {
			start(held, task)
		} else if idle := held.idleFor(); state.Crowding && !state.HasJobs && idle > idlest && held.snapshots.isQuiet() {
			oldest, idlest = held, idle
		}
	}
	// These were closed, or have been given up for lost.
	for _, held := range unlisted {
		start(held, func(ctx context.Context) { w.releaseBecause(ctx, held, "") })
	}
	if oldest != nil {
		start(oldest, func(ctx context.Context) { w.evict(ctx, oldest) })
	}
	return err
}

// dueTask returns what upkeep should do for a workspace now, or nil.
func (w *Worker) dueTask(held *workspace, state store.HoldingState) func(context.Context) {
	pause := func(cause pauseCause, keep func() bool) func(context.Context) {
		return func(ctx context.Context) { _ = w.pauseWorkspace(ctx, held, cause, keep) } // It logs a failure.
	}
	hasJob := func() bool {
		return held.count(func(o *workspaceAttempt) bool { return o.running && !o.isProcess }) > 0
	}
	var mayDrain bool
	var dirtySince time.Time
	held.locked(func() { mayDrain, dirtySince = !hasJob(), held.dirtySince })
	switch {
	case held.is(open) && !held.box.Alive():
		return func(ctx context.Context) { w.releaseLost(ctx, held) }
	case held.snapshots.isBackingOff():
	case w.pause.get() == drainPause && mayDrain:
		return pause(pausedDraining, hasJob)
	case !held.is(open):
	case !state.HasJobs && held.idleFor() > w.Policy.WorkspaceIdle:
		return pause(pausedIdle, held.inUse)
	// Half of the interval is left for the snapshot itself.
	case !dirtySince.IsZero() && time.Since(dirtySince) >= w.Policy.SnapshotInterval/2-w.Lease/heartbeatsPerLease:
		return func(ctx context.Context) { _ = w.save(ctx, held) } // It logs a failure.
	}
	return nil
}

// inUse needs the mutex held.
func (held *workspace) inUse() bool { return len(held.jobs)+len(held.calls) > 0 }

func (held *workspace) idleFor() (idle time.Duration) {
	held.locked(func() {
		if held.state == open && !held.inUse() {
			idle = time.Since(held.usedAt)
		}
	})
	return idle
}

// evict pauses a workspace unless that would end a process.
func (w *Worker) evict(ctx context.Context, held *workspace) {
	if busy, err := held.box.HasProcesses(); err == nil && !busy {
		_ = w.pauseWorkspace(ctx, held, pausedCrowded, held.inUse) // It logs a failure.
	}
}

// pauseWorkspace saves a workspace and frees its box, unless keep, as stop calls it, says otherwise. If the files
// cannot be saved, the workspace stays open.
func (w *Worker) pauseWorkspace(ctx context.Context, held *workspace, cause pauseCause, keep func() bool) error {
	held.ending.Lock()
	defer held.ending.Unlock()
	if held.is(ended) {
		return errMoved
	} else if held.is(opening) {
		if held.stop(cause, func() bool { return held.state != opening }) {
			w.release(ctx, held, "", "")
		}
		return errMoved
	}
	err := w.retry(ctx, func(ctx context.Context) error { return w.Store.RouteHolding(ctx, held.ID, nil, "") })
	if err == nil && held.stop(cause, keep) {
		var hadProcesses bool
		held.locked(func() {
			for hadProcesses = len(held.jobs) > 0; len(held.jobs) > 0; {
				held.changed.Wait()
			}
		})
		var killed bool
		if killed, err = held.box.KillProcesses(); err == nil {
			err = w.save(ctx, held)
		}
		if err == nil {
			w.release(ctx, held, pauseNotice(cause, hadProcesses || killed), "")
			return nil
		}
		held.locked(func() { held.state = open })
	}
	if listener, _ := w.listener(); !errors.Is(err, store.ErrFenced) {
		// If this fails too, the workspace was closed or the worker is stopping, and upkeep sees to either.
		_ = w.retry(ctx, func(ctx context.Context) error {
			return w.Store.RouteHolding(ctx, held.ID, listener.Certificate, held.secret)
		})
	}
	return err
}

func pauseNotice(cause pauseCause, hadProcesses bool) string {
	if hadProcesses {
		return cause.Error() + "; its files were kept, but its processes have ended and /tmp is empty"
	} else if cause != pausedOnRequest {
		return cause.Error() + "; its files were kept, but /tmp is empty"
	}
	return ""
}

func (w *Worker) releaseLost(ctx context.Context, held *workspace) {
	w.releaseBecause(ctx, held, fmt.Sprintf("the workspace's box on %s died", w.Host))
}

// releaseBecause gives a workspace up without saving it.
func (w *Worker) releaseBecause(ctx context.Context, held *workspace, lost string) {
	held.ending.Lock()
	defer held.ending.Unlock()
	w.release(ctx, held, "", lost)
}

// release destroys a workspace's box before it tells Postgres so, which then frees the memory for others. The caller
// holds ending, and runs no program in the box.
func (w *Worker) release(ctx context.Context, held *workspace, notice, lost string) {
	if held.is(ended) {
		return
	}
	held.stop(errNotHeld, nil)
	held.network.close(held.box.TakeDenials())
	held.backend.executor.CloseWorkspace(&held.box)
	if err := w.retry(ctx, func(ctx context.Context) error { return w.Store.EndHolding(ctx, held.ID, notice, lost) }); err != nil {
		w.Logger.Warn("a workspace was not released; the lease will run out", "error", err)
	}
	held.locked(func() { held.state = ended })
	w.mu.Lock()
	delete(w.workspaces, held.ID)
	w.mu.Unlock()
	w.dispatcher.noteHeartbeat(store.HeartbeatReply{Room: true, Parked: true})
	w.Queue.Wake(ctx, queue.Parked)
}
