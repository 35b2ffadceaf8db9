package worker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/queue"
)

const (
	// enqueueGrace is how long a producer is given to enqueue what it has committed.
	enqueueGrace = 2 * time.Second
	// A check starts with a short page, since it almost always finds nothing wrong.
	firstPage, fullPage = 8, 1000
	// redisTimeout is how long Redis may take to look up one task before the job is parked instead.
	redisTimeout = time.Second
)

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
		w.slotTracker.recordParked()
		w.wakeWaiters(ctx, lost...)
		w.Queue.Wake(ctx, queue.Parked)
	}
	return cmp.Or(err, terminateErr)
}

// repairQueues finds the jobs that Redis will never deliver. Every worker does so, and any one suffices.
func (w *Worker) repairQueues(ctx context.Context) {
	var suspects map[job.ID]bool
	w.repeat(ctx, w.Lease/heartbeatsPerLease, nil, func(ctx context.Context) (err error) {
		before := suspects
		suspects = map[job.ID]bool{}
		for _, priority := range []job.Priority{job.High, job.Normal, job.Low} {
			err = cmp.Or(err, w.requeue(ctx, priority, before, suspects))
		}
		return err
	})
}

// requeue replaces the lost tasks at the head of a queue. Tasks are taken oldest first, so a job whose task is
// lost is found by the time that its turn comes. A task that a worker has just taken looks lost too, so a job
// is only a suspect at the first check, and is repaired if the next check finds it still queued.
func (w *Worker) requeue(ctx context.Context, priority job.Priority, before, suspects map[job.ID]bool) error {
	var after job.ID
	for page, confirmed := firstPage, false; ; page = fullPage {
		ids, err := w.Store.Undelivered(ctx, priority, after, enqueueGrace, page)
		if err != nil {
			return err
		}
		confirmed = confirmed || slices.ContainsFunc(ids, func(id job.ID) bool { return before[id] })
		var (
			found    int
			toPark   []job.ID
			redisErr error
		)
		for _, id := range ids {
			var state queue.TaskState
			if redisErr == nil {
				state, redisErr = w.checkTask(ctx, id, priority, confirmed)
			}
			if state == queue.Pending {
				continue
			}
			// Without Redis, workers take the job from Postgres.
			if found++; state == queue.Stuck || redisErr != nil {
				toPark = append(toPark, id)
			}
			if page == firstPage {
				suspects[id] = true
			}
		}
		if !confirmed || found == 0 {
			return redisErr
		}
		w.Logger.Info("mending the queue from Postgres", "priority", priority, "jobs", found)
		if err := w.Store.Park(ctx, toPark); err != nil || len(ids) < page {
			return cmp.Or(err, redisErr)
		}
		after = ids[len(ids)-1]
	}
}

// checkTask returns the state in which it found a job's task. With repair, it replaces a missing one.
func (w *Worker) checkTask(ctx context.Context, id job.ID, priority job.Priority, repair bool) (queue.TaskState, error) {
	ctx, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	state, err := w.Queue.State(ctx, id, priority)
	if state == queue.Missing && repair {
		err = w.Queue.Enqueue(ctx, id, priority)
	}
	return state, err
}
