package queue

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sandtrail/sandtrail/job"
)

// Topic is something to be woken about. A wake-up only says "look again", and may be lost.
type Topic string

// The topics that workers watch. Parked says that Postgres has queued jobs for which no task will come.
const (
	Cancels Topic = "sandtrail:cancels"
	Parked  Topic = "sandtrail:parked"
	// Processes says that a process has been submitted, which the holder of its workspace starts without a slot.
	Processes Topic = "sandtrail:processes"
)

// Progress is the topic of a job's output and end, or of the ends of a batch's jobs.
func Progress(id job.ID) Topic { return Topic("sandtrail:progress:" + id.String()) }

// Wake tells those who watch the topics. They also poll, so a failure is of no consequence.
func (q *Queue) Wake(ctx context.Context, topics ...Topic) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, _ = q.redis.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for _, topic := range topics {
			pipe.Publish(ctx, string(topic), "")
		}
		return nil
	})
}

// wakeBatcher holds the wake-ups that are delayed so that several can be sent together.
type wakeBatcher struct {
	mu      sync.Mutex
	topics  map[Topic]bool
	sending sync.WaitGroup
}

// WakeSoon is Wake for the jobs of a batch. It returns at once, and all that come within a moment share a round trip.
func (q *Queue) WakeSoon(topics ...Topic) {
	l := &q.wakeBatcher
	l.mu.Lock()
	defer l.mu.Unlock()
	idle := l.topics == nil
	if idle {
		l.topics = map[Topic]bool{}
	}
	for _, topic := range topics {
		l.topics[topic] = true
	}
	if !idle {
		return
	}
	l.sending.Go(func() {
		for due := l.take(); len(due) > 0; due = l.take() {
			q.Wake(context.Background(), due...)
			time.Sleep(batchDelay / 2)
		}
	})
}

// take returns the waiting topics. If there are none it sets topics to nil, so that WakeSoon starts a new sender.
func (l *wakeBatcher) take() []Topic {
	l.mu.Lock()
	defer l.mu.Unlock()
	due := slices.Collect(maps.Keys(l.topics))
	if clear(l.topics); due == nil {
		l.topics = nil
	}
	return due
}

// Watch returns a channel that is ready after each wake-up, and whenever the subscription begins or
// resumes, since one may have been missed before. It never blocks; all watches share one connection.
func (q *Queue) Watch(topic Topic) (woken <-chan struct{}, stop func()) {
	return q.subscriptions.add(topic)
}

type subscriptions struct {
	redis redis.UniversalClient
	tasks sync.WaitGroup

	mu       sync.Mutex
	pubsub   *redis.PubSub
	watchers map[Topic]map[chan struct{}]bool
	// stale has the topics whose subscription may not match their watchers.
	stale   map[Topic]bool
	changed chan struct{}
	cancel  context.CancelFunc
}

func (w *subscriptions) add(topic Topic) (<-chan struct{}, func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pubsub == nil {
		w.open()
	}
	woken := make(chan struct{}, 1)
	if w.watchers[topic] == nil {
		w.watchers[topic] = map[chan struct{}]bool{}
		w.stale[topic] = true
		signal(w.changed)
	} else {
		signal(woken)
	}
	w.watchers[topic][woken] = true
	return woken, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if delete(w.watchers[topic], woken); len(w.watchers[topic]) == 0 {
			delete(w.watchers, topic)
			w.stale[topic] = true
			signal(w.changed)
		}
	}
}

func (w *subscriptions) open() {
	var ctx context.Context
	ctx, w.cancel = context.WithCancel(context.Background())
	w.pubsub = w.redis.Subscribe(ctx)
	w.watchers, w.stale, w.changed = map[Topic]map[chan struct{}]bool{}, map[Topic]bool{}, make(chan struct{}, 1)
	w.tasks.Go(func() { w.subscribe(ctx) })
	w.tasks.Go(w.deliver)
}

// subscribe ignores errors: go-redis remembers the topics, and subscribes again when it reconnects.
func (w *subscriptions) subscribe(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.changed:
		}
		var wanted, unwanted []string
		w.mu.Lock()
		for topic := range w.stale {
			if w.watchers[topic] != nil {
				wanted = append(wanted, string(topic))
			} else {
				unwanted = append(unwanted, string(topic))
			}
		}
		clear(w.stale)
		w.mu.Unlock()
		if len(wanted) > 0 {
			_ = w.pubsub.Subscribe(ctx, wanted...)
		}
		if len(unwanted) > 0 {
			_ = w.pubsub.Unsubscribe(ctx, unwanted...)
		}
	}
}

func (w *subscriptions) deliver() {
	for received := range w.pubsub.ChannelWithSubscriptions() {
		var topic string
		switch received := received.(type) {
		case *redis.Message:
			topic = received.Channel
		case *redis.Subscription:
			topic = received.Channel
		}
		w.mu.Lock()
		for woken := range w.watchers[Topic(topic)] {
			signal(woken)
		}
		w.mu.Unlock()
	}
}

func (w *subscriptions) close() {
	w.mu.Lock()
	pubsub := w.pubsub
	w.mu.Unlock()
	if pubsub != nil {
		w.cancel()
		_ = pubsub.Close()
		w.tasks.Wait()
	}
}

func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
