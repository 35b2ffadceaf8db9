package worker

import (
	"cmp"
	"context"

	"github.com/sandtrail/sandtrail/queue"
	"github.com/sandtrail/sandtrail/store"
)

// unrunnablePage is how many jobs one transaction rejects.
const unrunnablePage = 200

// reap takes the jobs of silent workers. Every worker does so, and any one suffices.
func (w *Worker) reap(ctx context.Context) error {
	if !w.lease.canReap(w.Lease) {
		return nil
	}
	ended, terminateErr := w.Store.TerminateStalled(ctx, w.Lease)
	if ended > 0 {
		w.Logger.Warn("ended the connections of a worker that stopped in the middle of a write", "connections", ended)
	}
	lost, err := w.Store.Reap(ctx)
	for _, change := range lost {
		w.Logger.Warn("attempt lost", "job", change.ID, "reason", "its worker stopped answering")
		w.metrics.lost.Inc()
	}
	if len(lost) > 0 {
		w.dispatcher.noteQueued()
		w.wakeWaiters(ctx, lost...)
		w.Queue.Wake(ctx, queue.Parked)
	}
	return cmp.Or(err, terminateErr)
}

// rejectUnrunnable ends the jobs that no worker can run. Every worker does so, and any one suffices.
func (w *Worker) rejectUnrunnable(ctx context.Context) error {
	for {
		rejected, err := w.Store.RejectUnrunnable(ctx, w.UnrunnableAfter, unrunnablePage)
		w.announceRejected(ctx, rejected)
		if len(rejected) < unrunnablePage {
			return err
		}
	}
}

func (w *Worker) announceRejected(ctx context.Context, rejected []store.Change) {
	for _, change := range rejected {
		w.Logger.Info("job rejected", "job", change.ID)
		w.metrics.rejected()
	}
	w.wakeWaiters(ctx, rejected...)
}
