package worker

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// workspace is one that this worker holds. Postgres decides which jobs run in it, and when it ends.
type workspace struct {
	// busy is held by a job, and by whoever looks at or closes the box.
	busy sync.Mutex
	executor.Workspace
	closed bool
	// secrets has the values that its jobs were given.
	secrets []string
}

// enterWorkspace returns the attempt's workspace with busy held, or nil if its box is gone.
func (w *Worker) enterWorkspace(a *store.Attempt) *workspace {
	w.mu.Lock()
	held := w.workspaces[a.Workspace]
	if held == nil && a.Workspace == a.Token() {
		held = new(workspace)
		held.busy.Lock()
		w.workspaces[a.Workspace] = held
		w.mu.Unlock()
		return held
	}
	w.mu.Unlock()
	if held == nil {
		return nil
	}
	if held.busy.Lock(); held.Alive() {
		return held
	}
	held.busy.Unlock()
	return nil
}

func (w *Worker) maintainWorkspaces(ctx context.Context) {
	w.repeat(ctx, w.Lease/heartbeatsPerLease, nil, w.syncWorkspaces)
	for _, held := range w.heldWorkspaces() {
		w.closeWorkspace(held, true)
	}
}

func (w *Worker) heldWorkspaces() map[job.ID]*workspace {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.workspaces)
}

// syncWorkspaces destroys a box before it tells Postgres so, which then frees the memory for others.
func (w *Worker) syncWorkspaces(ctx context.Context) error {
	held := w.heldWorkspaces()
	var dead []job.ID
	for id, one := range held {
		if w.closeWorkspace(one, false) {
			dead = append(dead, id)
		}
	}
	wanted, err := w.Store.TendWorkspaces(ctx, w.identity(), slices.Collect(maps.Keys(held)), dead, w.Policy.WorkspaceIdle)
	if err != nil {
		return err
	}
	for id, one := range held {
		if !slices.Contains(wanted, id) {
			w.closeWorkspace(one, true)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.workspaces, func(id job.ID, _ *workspace) bool { return slices.Contains(dead, id) })
	return nil
}

// closeWorkspace destroys the box if it is unwanted or has died, unless a job is in it. It reports whether it is gone.
func (w *Worker) closeWorkspace(held *workspace, unwanted bool) bool {
	if !held.busy.TryLock() {
		return false
	}
	defer held.busy.Unlock()
	if !held.closed && (unwanted || !held.Alive()) {
		w.executor.CloseWorkspace(&held.Workspace)
		held.closed = true
	}
	return held.closed
}
