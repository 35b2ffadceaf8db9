package worker

import (
	"context"
	"errors"
	"time"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/queue"
)

const (
	// settleTime is how long a producer is given to enqueue what it has committed.
	settleTime = 2 * time.Second
	// A look starts with a short page, since it almost always finds all in order.
	firstPage, fullPage = 8, 1000
)

// rescue finds the jobs that would otherwise never end. Every worker does so, and any one suffices.
func (w *Worker) rescue(ctx context.Context) {
	var suspects map[job.ID]bool
	w.every(ctx, w.Lease/beatsPerLease, nil, func(ctx context.Context) error {
		err := w.reap(ctx)
		before := suspects
		suspects = map[job.ID]bool{}
		for _, priority := range []job.Priority{job.High, job.Normal, job.Low} {
			err = errors.Join(err, w.requeue(ctx, priority, before, suspects))
		}
		return err
	})
}

func (w *Worker) reap(ctx context.Context) error {
	if !w.lease.mayJudge(w.Lease) {
		return nil
	}
	lost, err := w.Store.Reap(ctx)
	for _, change := range lost {
		w.Logger.Warn("attempt lost", "job", change.ID, "reason", "its worker stopped answering")
		w.metrics.lost.Inc()
	}
	if len(lost) > 0 {
		w.announce(ctx, lost...)
		w.Queue.Wake(ctx, queue.Parked)
	}
	return err
}

// requeue mends the head of a queue. Tasks are taken oldest first, so a job whose task is lost is found
// by the time that its turn comes. A task that a worker has just taken looks lost too; so a job is
// only a suspect at the first look, and is mended if the next look finds it still there.
func (w *Worker) requeue(ctx context.Context, priority job.Priority, before, suspects map[job.ID]bool) error {
	// Redis gets a short turn, so that its silence never delays the reaping.
	ctx, cancel := context.WithTimeout(ctx, w.Lease/beatsPerLease)
	defer cancel()
	var after job.ID
	for page, confirmed := firstPage, false; ; page = fullPage {
		ids, err := w.Store.Undelivered(ctx, priority, after, settleTime, page)
		if err != nil {
			return err
		}
		mended := false
		for _, id := range ids {
			state, err := w.Queue.State(ctx, id, priority)
			if state == queue.Pending {
				continue
			}
			if suspects[id] = true; !confirmed && !before[id] {
				continue
			}
			if confirmed, mended = true, true; state == queue.Missing {
				err = w.Queue.Enqueue(ctx, id, priority)
			} else if err == nil {
				err = w.Store.Park(ctx, []job.ID{id})
			}
			if err != nil {
				return err
			}
		}
		if !mended || len(ids) < page {
			return nil
		}
		after = ids[len(ids)-1]
	}
}
