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
	// settleTime is how long a producer is given to enqueue what it has committed.
	settleTime = 2 * time.Second
	// A look starts with a short page, since it almost always finds all in order.
	firstPage, fullPage = 8, 1000
	// redisPatience is how long Redis may take over one task before the job goes around it.
	redisPatience = time.Second
)

// reap takes the jobs of silent workers. Every worker does so, and any one suffices.
func (w *Worker) reap(ctx context.Context) error {
	if !w.lease.mayJudge(w.Lease) {
		return nil
	}
	ended, hangErr := w.Store.HangUp(ctx, w.Lease)
	if ended > 0 {
		w.Logger.Warn("ended the connections of a worker that stopped in the middle of a write", "connections", ended)
	}
	lost, err := w.Store.Reap(ctx)
	for _, change := range lost {
		w.Logger.Warn("attempt lost", "job", change.ID, "reason", "its worker stopped answering")
		w.metrics.lost.Inc()
	}
	if len(lost) > 0 {
		w.desk.learnParked()
		w.announce(ctx, lost...)
		w.Queue.Wake(ctx, queue.Parked)
	}
	return cmp.Or(err, hangErr)
}

// mendQueues finds the jobs that Redis will never deliver. Every worker does so, and any one suffices.
func (w *Worker) mendQueues(ctx context.Context) {
	var suspects map[job.ID]bool
	w.every(ctx, w.Lease/beatsPerLease, nil, func(ctx context.Context) (err error) {
		before := suspects
		suspects = map[job.ID]bool{}
		for _, priority := range []job.Priority{job.High, job.Normal, job.Low} {
			err = cmp.Or(err, w.requeue(ctx, priority, before, suspects))
		}
		return err
	})
}

// requeue mends the head of a queue. Tasks are taken oldest first, so a job whose task is lost is found
// by the time that its turn comes. A task that a worker has just taken looks lost too; so a job is
// only a suspect at the first look, and is mended if the next look finds it still there.
func (w *Worker) requeue(ctx context.Context, priority job.Priority, before, suspects map[job.ID]bool) error {
	var after job.ID
	for page, confirmed := firstPage, false; ; page = fullPage {
		ids, err := w.Store.Undelivered(ctx, priority, after, settleTime, page)
		if err != nil {
			return err
		}
		confirmed = confirmed || slices.ContainsFunc(ids, func(id job.ID) bool { return before[id] })
		var (
			found    int
			around   []job.ID
			redisErr error
		)
		for _, id := range ids {
			var state queue.TaskState
			if redisErr == nil {
				state, redisErr = w.mendTask(ctx, id, priority, confirmed)
			}
			if state == queue.Pending {
				continue
			}
			// Without Redis, workers take the job from Postgres.
			if found++; state == queue.Stuck || redisErr != nil {
				around = append(around, id)
			}
			if page == firstPage {
				suspects[id] = true
			}
		}
		if !confirmed || found == 0 {
			return redisErr
		}
		w.Logger.Info("mending the queue from Postgres", "priority", priority, "jobs", found)
		if err := w.Store.Park(ctx, around); err != nil || len(ids) < page {
			return cmp.Or(err, redisErr)
		}
		after = ids[len(ids)-1]
	}
}

// mendTask returns the state in which it found a job's task. With mend, it replaces a missing one.
func (w *Worker) mendTask(ctx context.Context, id job.ID, priority job.Priority, mend bool) (queue.TaskState, error) {
	ctx, cancel := context.WithTimeout(ctx, redisPatience)
	defer cancel()
	state, err := w.Queue.State(ctx, id, priority)
	if state == queue.Missing && mend {
		err = w.Queue.Enqueue(ctx, id, priority)
	}
	return state, err
}
