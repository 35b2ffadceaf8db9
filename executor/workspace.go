package executor

import (
	"github.com/sandtrail/sandtrail/executor/internal/attempt"
	"github.com/sandtrail/sandtrail/executor/internal/mask"
)

// ErrWorkspaceLost says that a workspace's box has died, and its files with it. Nothing of the job has run.
var ErrWorkspaceLost = attempt.ErrWorkspaceLost

// Workspace is a box whose files and background processes last between tasks. The zero value gets its box
// with its first task. It is not safe for concurrent use.
type Workspace struct {
	held attempt.Workspace
	// secrets has all that the box has seen, since any of them may still be in a file or a process.
	secrets  *mask.Secrets
	packages *packageSet
}

// Alive reports whether the workspace has a box that still answers.
func (w *Workspace) Alive() bool { return w.opened() && w.held.Box.Alive() }

func (w *Workspace) opened() bool { return w != nil && w.held.Box != nil }

// CloseWorkspace returns once nothing in the workspace is alive.
func (e *Executor) CloseWorkspace(w *Workspace) {
	if w.opened() {
		e.pool.Destroy(w.held.Box)
	}
	if w.packages != nil {
		e.packages.Release(w.packages.Set, false)
		w.packages = nil
	}
}
