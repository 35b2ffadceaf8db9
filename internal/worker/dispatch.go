package worker

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/queue"
	"github.com/sandtrail/sandtrail/store"
)

// redisActor is the actor of jobs from producers that have only Redis, which names nobody.
const redisActor = "redis"

// dispatch fills free slots until drain ends, and then waits for the jobs in them.
func (w *Worker) dispatch(drain context.Context, life lifetimes, ready func()) error {
	consumer, err := w.Queue.Consume(w.Slots, w.slotTracker.wake, w.Logger)
	if err != nil {
		return err
	}
	defer consumer.Close()
	parked, stop := w.Queue.Watch(queue.Parked)
	defer stop()
	slots := goroutinePool{work: make(chan func())}
	defer slots.wait()

	ready()
	for drain.Err() == nil {
		t, ok := w.slotTracker.reserve(consumer.Ready())
		if !ok {
			select {
			case <-drain.Done():
			case <-w.slotTracker.changed:
			case <-parked:
				w.slotTracker.recordParked()
			}
			continue
		}
		if delivery := consumer.Take(t.favoured); delivery != nil || t.parked {
			slots.do(func() { w.claimAndRun(life, t, delivery) })
		} else {
			w.slotTracker.release(false)
		}
	}
	w.slotTracker.setPause(drainPause)
	return nil
}

// claimAndRun uses one slot: it claims a job, runs it, and only then acknowledges the delivery, if there is one.
func (w *Worker) claimAndRun(life lifetimes, t reservation, delivery *queue.Delivery) {
	claim := &store.Claim{Worker: w.ID, Token: job.NewID(), Favoured: t.favoured, Decide: w.decide}
	switch {
	case delivery == nil:
	case delivery.ID.IsZero():
		var err error
		claim.Delivered, err = w.recordTask(life.records, delivery)
		// From here on the job is in Postgres. Were the task to outlive a crash, it could run the job twice.
		delivery.Done(err)
	default:
		claim.Delivered = delivery.ID
		defer delivery.Done(nil)
	}

	var grant store.Grant
	err := w.retry(life.work, func(ctx context.Context) (err error) {
		w.awaitLease(ctx)
		w.lease.track(claim.Token)
		grant, err = w.Store.Claim(ctx, claim)
		return err
	})
	if err != nil && life.work.Err() == nil {
		w.Logger.Error("could not claim a job", "error", err)
	}
	w.slotTracker.recordClaim(t, grant)
	if grant.Parked {
		var waking sync.WaitGroup // A silent Redis must not delay the job.
		defer waking.Wait()
		waking.Go(func() { w.Queue.Wake(life.records, queue.Parked) })
	}
	// The next task is fetched while the result commits. Postgres frees the slot before it sees that claim.
	releaseSlot := sync.OnceFunc(func() { w.slotTracker.release(grant.Attempt != nil) })
	if grant.Attempt != nil {
		w.awaitLease(life.work)
		w.runAttempt(life, grant.Attempt, releaseSlot)
	}
	w.lease.untrack(claim.Token)
	releaseSlot()

	if grant.Attempt != nil {
		w.wakeWaiters(life.records, store.Change{ID: grant.Attempt.ID, Batch: grant.Attempt.Batch})
	} else if grant.Rejected != nil {
		w.Logger.Info("job rejected", "job", grant.Rejected.ID)
		w.metrics.rejected()
		w.wakeWaiters(life.records, *grant.Rejected)
	}
}

// recordTask records the job that a task carries, or else why it was rejected. A malformed payload is not
// stored, since it may hold secrets.
func (w *Worker) recordTask(ctx context.Context, d *queue.Delivery) (job.ID, error) {
	s := store.Submission{Job: d.Job}
	s.Job.Key, s.Job.Priority = d.TaskID, d.Priority
	refuse := func(reason error) { s.Refusal = fmt.Sprintf("task %.260q was refused: %v", d.TaskID, reason) }
	switch err := (job.Job{Cmd: ":", Key: d.TaskID}).Validate(); {
	case err != nil:
		s.Job.Key = ""
		refuse(err)
	case d.Malformed != nil:
		refuse(d.Malformed)
	case d.Job.SameTests:
		refuse(errors.New("same_tests: a task has no job before it"))
	case len(d.Job.Secrets) > 0:
		refuse(errors.New("secrets: Redis would hold them in clear; submit with enqueue or the Go client"))
	}
	var accepted []store.Accepted
	err := w.retry(ctx, func(ctx context.Context) (err error) {
		for {
			accepted, err = w.Store.Submit(ctx, store.Origin{Tenant: w.RedisTenant, Actor: redisActor},
				func(yield func(store.Submission, error) bool) { yield(s, nil) })
			if !errors.Is(err, store.ErrKeyTaken) && !errors.Is(err, store.ErrQueueFull) {
				return err
			}
			// The task's id stays free for another try, or with the job that has it.
			s.Job.Key = ""
			refuse(err)
		}
	})
	if err != nil {
		w.Logger.Error("could not record a task", "task", d.TaskID, "error", err)
		return job.ID{}, err
	}
	if s.Refusal != "" {
		w.Logger.Warn("task rejected", "job", accepted[0].ID, "reason", s.Refusal)
		w.metrics.rejected()
	}
	return accepted[0].ID, nil
}
