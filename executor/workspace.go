package executor

import "errors"

// ErrWorkspaceLost says that a workspace's box has died, and its files with it. Nothing of the job has run.
var ErrWorkspaceLost = errors.New("the workspace was lost, and its files with it")

// Workspace is a box whose files and background processes last between tasks. The zero value gets its box
// with its first task. It is not safe for concurrent use.
type Workspace struct {
	box *box
	// secrets has all that the box has seen, since any of them may still be in a file or a process.
	secrets  []*secret
	packages *packageSet
}

// Alive reports whether the workspace has a box that still answers.
func (w *Workspace) Alive() bool { return w.box != nil && w.box.alive() }

// CloseWorkspace returns once nothing in the workspace is alive.
func (e *Executor) CloseWorkspace(w *Workspace) {
	if w.box != nil {
		e.pool.destroy(w.box)
	}
	if w.packages != nil {
		e.cache.release(w.packages, false)
		w.packages = nil
	}
}
