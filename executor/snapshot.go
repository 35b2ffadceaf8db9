package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/sandtrail/sandtrail/executor/internal/attempt"
	"github.com/sandtrail/sandtrail/executor/internal/snapshot"
	"github.com/sandtrail/sandtrail/job"
)

// Snapshot is the state of a workspace's files: contents, modes, times, links and folders.
type Snapshot struct {
	// Root and the packs are all that restoring it needs. Equal roots mean equal files.
	Root  []byte
	Packs []job.ID
	// Files counts all entries, and Bytes is the size of the regular files.
	Files, Bytes int64
	// LeftOut names the first few paths that could not be saved, each with the reason.
	LeftOut []string
}

// PackStore keeps the packs of snapshots, each of a few MiB. Its methods may be called from several goroutines at once.
type PackStore interface {
	PutPack(ctx context.Context, data []byte) (job.ID, error)
	GetPack(ctx context.Context, id job.ID) ([]byte, error)
}

// Save stores what has changed in an open workspace since the snapshot that it was last saved to or restored from.
// That one's packs must still exist, or else ForgetSnapshot must be called first. Tasks may run meanwhile.
func (w *Workspace) Save(ctx context.Context, packs PackStore) (Snapshot, error) {
	w.saving.Lock()
	defer w.saving.Unlock()
	box, secrets := w.held.Box(), w.secrets.Masker()
	w.index = cmp.Or(w.index, new(snapshot.Index))
	saved, err := w.index.Save(ctx, box, packs, box.Spec.Disk)
	for i, path := range saved.LeftOut {
		saved.LeftOut[i] = secrets.Text(path)
	}
	return Snapshot(saved), secrets.Err(err)
}

// ForgetSnapshot has the next Save store everything anew.
func (w *Workspace) ForgetSnapshot() {
	w.saving.Lock()
	defer w.saving.Unlock()
	w.index = nil
}

func (e *Executor) restore(ctx context.Context, w *Workspace, from Snapshot, packs PackStore) error {
	scratch := e.runner.NewSpool()
	defer scratch.Close()
	index, err := snapshot.Restore(ctx, w.held.Box(), packs, snapshot.Snapshot(from), scratch)
	if w.index = &index; err == nil {
		return nil
	}
	err = fmt.Errorf("the workspace's files could not be restored: %w", err)
	if _, inBox := errors.AsType[*snapshot.GuestError](err); inBox {
		return attempt.Ended{Outcome: job.Outcome{Status: job.SetupFailed, Message: err.Error()}}
	}
	return err
}
