package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandtrail/sandtrail/internal/lib/traceparent"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/queue"
	"github.com/sandtrail/sandtrail/store"
)

const (
	// redisActor is the actor of jobs from producers that have only Redis, which names nobody.
	redisActor = "redis"
	// busyTakeDelay is how long a worker without a free slot leaves a task to the others.
	busyTakeDelay = 50 * time.Millisecond
	// handOffDelay is how long a worker has to start a job whose task it took, before it wakes the others.
	handOffDelay = 10 * time.Millisecond
)

// intake takes tasks from Redis. A task that names a job only tells one worker to look in Postgres. A task that carries a
// job is recorded there first, and only as fast as such jobs start, so that their backlog stays in Redis.
type intake struct {
	worker *Worker
	// wakeups is ready when a task may be there to take.
	wakeups chan struct{}
	// saturated says that the worker has no slot free.
	saturated atomic.Bool
	// recorded counts, for each priority, the jobs recorded since the scheduler last had none of them waiting.
	recorded [len(priorities)]atomic.Int64

	mu sync.Mutex
	// unstarted has the jobs whose tasks were taken, and handOff the timer that will leave them to other workers.
	unstarted map[job.ID]bool
	handOff   *time.Timer
	tasks     sync.WaitGroup
}

func newIntake(w *Worker) *intake {
	return &intake{worker: w, wakeups: make(chan struct{}, 1), unstarted: map[job.ID]bool{}}
}

func (in *intake) wake() { signal(in.wakeups) }

func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// run takes tasks until drain ends, and returns once each is settled.
func (in *intake) run(drain, records context.Context, consumer *queue.Consumer) {
	defer in.tasks.Wait()
	for {
		for took := true; took && drain.Err() == nil; {
			took = false
			for i, priority := range priorities {
				if in.recorded[i].Load() < int64(in.worker.Slots) && in.take(records, consumer.TakeOnly(priority), &in.recorded[i]) {
					took = true
				}
			}
		}
		select {
		case <-drain.Done():
			return
		case <-in.wakeups:
		}
		if in.saturated.Load() {
			time.Sleep(busyTakeDelay)
		}
	}
}

// take settles a delivery, and reports whether there was one.
func (in *intake) take(ctx context.Context, d *queue.Delivery, recorded *atomic.Int64) bool {
	switch {
	case d == nil:
		return false
	case !d.ID.IsZero():
		in.announce(ctx, d.ID)
		d.Done(nil)
	default:
		recorded.Add(1)
		in.tasks.Go(func() {
			id, err := in.worker.recordTask(ctx, d)
			// From here on the job is in Postgres. Were the task to outlive a crash, it could run the job twice.
			if d.Done(err); err == nil {
				in.announce(ctx, id)
			}
		})
	}
	return true
}

// resume lets more jobs of a priority be recorded.
func (in *intake) resume(rank int) {
	if in.recorded[rank].Swap(0) >= int64(in.worker.Slots) {
		in.wake()
	}
}

// announce tells the dispatcher of a queued job, and soon after the other workers, unless it has started by then.
func (in *intake) announce(ctx context.Context, id job.ID) {
	in.mu.Lock()
	in.unstarted[id] = true
	if in.handOff == nil {
		in.tasks.Add(1)
		in.handOff = time.AfterFunc(handOffDelay, func() {
			defer in.tasks.Done()
			in.wakeOthers(ctx)
		})
	}
	in.mu.Unlock()
	in.worker.dispatcher.noteQueued()
}

func (in *intake) noteStarted(id job.ID) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.unstarted, id)
}

// wakeOthers may fail without harm, since each heartbeat also tells a worker that jobs are queued.
func (in *intake) wakeOthers(ctx context.Context) {
	in.mu.Lock()
	ids := slices.Collect(maps.Keys(in.unstarted))
	clear(in.unstarted)
	in.handOff = nil
	in.mu.Unlock()
	if ids == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if queued, _ := in.worker.Store.ParkQueued(ctx, ids); queued {
		in.worker.Queue.Wake(ctx, queue.Parked)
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
			accepted, err = w.Store.Submit(traceparent.With(ctx, d.TraceParent), store.Origin{Tenant: w.RedisTenant, Actor: redisActor},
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
