package executor

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/sandtrail/sandtrail/executor/internal/attempt"
	"github.com/sandtrail/sandtrail/executor/internal/mask"
	"github.com/sandtrail/sandtrail/executor/internal/pool"
	"github.com/sandtrail/sandtrail/executor/internal/snapshot"
	"github.com/sandtrail/sandtrail/job"
)

// ErrWorkspaceLost says that a workspace's box has died, and its files with it. Nothing of the job has run.
var ErrWorkspaceLost = attempt.ErrWorkspaceLost

// Workspace is a box whose files and background processes last between tasks. The zero value gets a box with its
// first task, and keeps its files in memory. Once it has a box, it is safe for concurrent use.
type Workspace struct {
	held attempt.Workspace
	// secrets has all that the box has seen, since any of them may still be in a file or a process.
	secrets  mask.Set
	packages atomic.Pointer[packageSet]

	// saving is held for each snapshot, and guards index.
	saving sync.Mutex
	index  *snapshot.Index
}

// Alive reports whether the workspace has a box that still answers.
func (w *Workspace) Alive() bool { return w.opened() && w.held.Box().Alive() }

func (w *Workspace) opened() bool { return w != nil && w.held.Box() != nil }

// Mask has a secret masked in all that comes out of the workspace from now on, as those of its tasks are.
func (w *Workspace) Mask(name, value string) { w.secrets.Add(map[string]string{name: value}) }

// HasProcesses reports whether a task's process is alive in an open workspace.
func (w *Workspace) HasProcesses() (bool, error) { return w.held.Box().HasProcesses() }

// KillProcesses returns once no task's process is alive in an open workspace, and reports whether any was.
func (w *Workspace) KillProcesses() (bool, error) { return w.held.Box().KillProcesses() }

// TakeDenials returns the system calls that were denied in the workspace since its last task.
func (w *Workspace) TakeDenials() []job.SecurityEvent {
	if !w.opened() {
		return nil
	}
	return w.held.Box().TakeDenials()
}

// OpenWorkspace gives the task's Workspace a box with the task's image, limits, packages and mounts, and its files on
// disk. If from is set, the files are that snapshot's. Such a workspace keeps a task's Egress until another replaces it.
// Nothing of the task's job runs, and the outcome is Succeeded unless the box cannot be had.
func (e *Executor) OpenWorkspace(ctx context.Context, task Task, from *Snapshot, packs PackStore, sink Sink) (job.Outcome, error) {
	w, config := task.Workspace, task.config()
	streams, _ := streaming(sink, 0)
	secrets := w.secrets.Masker()
	outcome := job.Outcome{Status: job.Succeeded}
	packages, err := e.acquirePackages(ctx, task, secrets.Filter(streams))
	if packages != nil {
		config.Packages = &packages.mounted
		defer func() { e.releasePackages(task, packages, err) }()
	}
	if err == nil {
		outcome.Notices, err = e.acquireWorkspaceBox(ctx, w, config)
	}
	if err == nil && from != nil {
		err = e.restore(ctx, w, *from, packs)
	}
	settled, failure := attempt.Settle(outcome, attempt.CancelledOr(ctx, err))
	return secrets.Outcome(settled), secrets.Err(failure)
}

// acquireUnused keeps the box's files in memory if the host can make no disk. The limit on them holds either way.
func (e *Executor) acquireUnused(ctx context.Context, spec pool.Spec, tenant string) (*pool.Box, error) {
	box, err := e.pool.Acquire(ctx, spec, tenant, true)
	// The changes to a root that is in memory could not be saved.
	if spec.OnDisk = false; errors.Is(err, ErrNoDisk) && spec.ImageUser == "" {
		return e.pool.Acquire(ctx, spec, tenant, true)
	}
	return box, err
}

func (e *Executor) acquireWorkspaceBox(ctx context.Context, w *Workspace, config attempt.Config) (notices []string, err error) {
	spec := config.BoxSpec(config.Limits, true)
	spec.OnDisk = true
	box, err := e.acquireUnused(ctx, spec, config.Tenant)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotStarted, err)
	} else if !box.Spec.OnDisk {
		notices = []string{"the workspace's files count as memory, since " + ErrNoDisk.Error() + "; the worker's log says why"}
	}
	w.held.Lasting = true
	w.held.SetBox(box)
	return notices, nil
}

// CloseWorkspace returns once nothing in the workspace is alive.
func (e *Executor) CloseWorkspace(w *Workspace) {
	if w.opened() {
		e.pool.Destroy(w.held.Box())
	}
	if packages := w.packages.Swap(nil); packages != nil {
		e.packages.Release(packages.Set, false)
	}
}
