package queue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"

	"github.com/sandtrail/sandtrail/internal/lib/traceparent"
	"github.com/sandtrail/sandtrail/job"
)

// Delivery is a task that has left its queue. It must be settled with Done.
type Delivery struct {
	Priority job.Priority
	// ID names a committed job. If it is zero, the task came from a producer that has only Redis: TaskID is
	// then its id, and either Job is set or Malformed says why not.
	ID        job.ID
	TaskID    string
	Job       job.Job
	Malformed error
	// TraceParent is the task's header of that name.
	TraceParent string

	done chan error
}

// Done acknowledges the task, or with an error has it delivered again later.
func (d *Delivery) Done(err error) { d.done <- err }

// Consumer takes tasks only when asked to, so a busy worker leaves them to others.
type Consumer struct {
	redis      redis.UniversalClient
	server     *asynq.Server
	puller     *puller
	ackBatcher ackBatcher
	watchers   [len(priorities)]*queueWatcher
	deliveries chan *Delivery
	wake       func()

	stop  context.CancelFunc
	tasks sync.WaitGroup
}

// Consume starts a Consumer of which at most n deliveries are unsettled at once. wake is called
// whenever Ready may have become true, and must not block.
func (q *Queue) Consume(n int, wake func(), logger *slog.Logger) (*Consumer, error) {
	ctx, stop := context.WithCancel(context.Background())
	// asynq counts a task until Redis has answered its acknowledgement.
	concurrency := 2*n + 2*maxAckBatch
	c := &Consumer{
		redis: q.connect(), puller: newPuller(ctx), deliveries: make(chan *Delivery, concurrency), wake: wake, stop: stop,
	}
	c.ackBatcher.redis = c.redis
	c.redis.AddHook(hook(c.puller.hook))
	c.redis.AddHook(hook(c.ackBatcher.hook))
	weights := map[string]int{}
	for i, priority := range priorities {
		weights[string(priority)] = len(priorities) - i
		c.watchers[i] = newQueueWatcher(priority)
		c.tasks.Go(func() { c.watchers[i].watch(ctx, c.redis, wake) })
	}
	c.server = asynq.NewServerFromRedisClient(c.redis, asynq.Config{
		Concurrency: concurrency, Queues: weights, StrictPriority: true, TaskCheckInterval: time.Microsecond,
		RetryDelayFunc:  func(int, error, *asynq.Task) time.Duration { return time.Second },
		IsFailure:       func(error) bool { return false },
		ShutdownTimeout: time.Second, Logger: asynqLogger{logger}, LogLevel: asynq.WarnLevel,
	})
	if err := c.server.Start(asynq.HandlerFunc(c.handle)); err != nil {
		c.Close()
		return nil, fmt.Errorf("start consuming: %w", err)
	}
	return c, nil
}

// handle ignores the end of its context, which asynq cancels for reasons that have nothing to do with the job.
func (c *Consumer) handle(ctx context.Context, task *asynq.Task) error {
	queue, _ := asynq.GetQueueName(ctx)
	d := &Delivery{Priority: job.Priority(queue), TraceParent: task.Headers()[traceparent.Header], done: make(chan error, 1)}
	d.TaskID, _ = asynq.GetTaskID(ctx)
	var payload idPayload
	switch {
	case task.Type() == jobTask:
		d.Malformed = d.Job.UnmarshalJSON(task.Payload())
	case task.Type() != idTask:
		d.Malformed = fmt.Errorf("its type is %.70q, not %q", task.Type(), jobTask)
	case json.Unmarshal(task.Payload(), &payload) != nil || payload.ID.IsZero():
		d.Malformed = errors.New("it names no job")
	default:
		d.ID = payload.ID
	}
	c.deliveries <- d
	c.wake()
	err := <-d.done
	if err == nil && !d.ID.IsZero() && ctx.Err() == nil {
		c.ackBatcher.deferrable.Store(d.TaskID, true)
	}
	return err
}

// Ready reports whether Take may find a task.
func (c *Consumer) Ready() bool {
	return len(c.deliveries) > 0 || slices.ContainsFunc(c.watchers[:], func(l *queueWatcher) bool { return l.ready.Load() })
}

// Take returns the next task of the favoured priority, or else of the highest that has one, or nil.
// It is not safe for concurrent use.
func (c *Consumer) Take(favoured job.Priority) *Delivery {
	if len(c.deliveries) > 0 {
		return <-c.deliveries
	}
	first := max(slices.Index(priorities[:], favoured), 0)
	for _, l := range append(c.watchers[first:first+1:first+1], c.watchers[:]...) {
		if d := c.pull(l); d != nil {
			return d
		}
	}
	return nil
}

// TakeOnly is Take that pulls from the queue of one priority. It may return a task of another that was late to arrive.
func (c *Consumer) TakeOnly(priority job.Priority) *Delivery {
	if len(c.deliveries) > 0 {
		return <-c.deliveries
	}
	return c.pull(c.watchers[slices.Index(priorities[:], priority)])
}

func (c *Consumer) pull(l *queueWatcher) *Delivery {
	if !l.ready.Load() {
		return nil
	}
	if !c.puller.pull(l.priority) {
		l.markEmpty()
		return nil
	}
	l.misses.Store(0)
	select {
	case d := <-c.deliveries:
		return d
	case <-time.After(time.Second): // asynq drops a task that is past its deadline without a word.
		return nil
	}
}

// Close stops taking tasks. Every Delivery from Take must be settled first.
func (c *Consumer) Close() {
	c.stop()
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		c.server.Shutdown()
	}()
	for {
		select {
		case d := <-c.deliveries:
			d.Done(errors.New("the worker is stopping"))
		case <-closed:
			_ = c.redis.Close() // This is what ends the watchers' blocking calls.
			c.tasks.Wait()
			return
		}
	}
}

type asynqLogger struct{ logger *slog.Logger }

func (l asynqLogger) Debug(...any)      {}
func (l asynqLogger) Info(...any)       {}
func (l asynqLogger) Warn(args ...any)  { l.logger.Debug("asynq", "said", fmt.Sprint(args...)) }
func (l asynqLogger) Error(args ...any) { l.logger.Warn("asynq", "said", fmt.Sprint(args...)) }
func (l asynqLogger) Fatal(args ...any) { l.logger.Error("asynq", "said", fmt.Sprint(args...)) }
