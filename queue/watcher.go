package queue

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sandtrail/sandtrail/job"
)

const (
	watchTimeout = 5 * time.Second
	watchRetry   = 200 * time.Millisecond
	// After this many wake-ups in a row for nothing, the queue is probably paused.
	maxMisses = 100
)

// queueWatcher knows whether one queue has a task, without polling and whoever enqueued it.
type queueWatcher struct {
	priority job.Priority
	ready    atomic.Bool
	misses   atomic.Int64
	empty    chan struct{}
}

// newQueueWatcher starts as ready. Otherwise a lower priority whose watcher answered sooner would go first.
func newQueueWatcher(priority job.Priority) *queueWatcher {
	l := &queueWatcher{priority: priority, empty: make(chan struct{}, 1)}
	l.ready.Store(true)
	return l
}

func (l *queueWatcher) markEmpty() {
	l.ready.Store(false)
	l.misses.Add(1)
	signal(l.empty)
}

func (l *queueWatcher) watch(ctx context.Context, client redis.UniversalClient, wake func()) {
	key := pendingKey(l.priority)
	for ctx.Err() == nil {
		// Moving a list's last element to its own end changes nothing, and blocks until there is one.
		err := client.BLMove(ctx, key, key, "RIGHT", "RIGHT", watchTimeout).Err()
		if err == nil {
			l.ready.Store(true)
			wake()
			select {
			case <-l.empty:
			case <-ctx.Done():
			}
		}
		if (err != nil && !errors.Is(err, redis.Nil)) || l.misses.Load() > maxMisses {
			select {
			case <-time.After(watchRetry):
			case <-ctx.Done():
			}
		}
	}
}
