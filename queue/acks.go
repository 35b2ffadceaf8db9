package queue

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sandtrail/sandtrail/job"
)

const (
	// batchDelay is the longest that an acknowledgement is delayed so that several can be sent together.
	batchDelay  = 50 * time.Millisecond
	maxAckBatch = 32
)

// ackBatcher is a hook that sends asynq's acknowledgements together.
type ackBatcher struct {
	redis redis.UniversalClient
	// deferrable has the ids of the tasks whose acknowledgement can wait: they only name a job, so if one comes
	// again there is nothing to claim.
	deferrable sync.Map

	mu   sync.Mutex
	open *ackGroup
}

type ackGroup struct {
	pipe       redis.Pipeliner
	full, sent chan struct{}
}

// isDeferrable recognises the script that ends a task: its first key is its queue's list of active tasks, and its
// first argument the task's id.
func (a *ackBatcher) isDeferrable(cmd redis.Cmder) bool {
	args := cmd.Args()
	if !isScript(cmd) || !slices.ContainsFunc(priorities[:], func(p job.Priority) bool { return args[3] == queueKey(p)+"active" }) {
		return false
	}
	keys, _ := args[2].(int)
	id, _ := args[min(3+keys, len(args)-1)].(string)
	_, deferrable := a.deferrable.LoadAndDelete(id)
	return deferrable
}

func (a *ackBatcher) hook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if !a.isDeferrable(cmd) {
			return next(ctx, cmd)
		}
		a.mu.Lock()
		first := a.open == nil
		if first {
			a.open = &ackGroup{a.redis.Pipeline(), make(chan struct{}), make(chan struct{})}
		}
		group := a.open
		if _ = group.pipe.Process(ctx, cmd); group.pipe.Len() == maxAckBatch {
			a.open = nil
			close(group.full)
		}
		a.mu.Unlock()
		if first {
			a.send(context.WithoutCancel(ctx), group)
		}
		<-group.sent
		return cmd.Err()
	}
}

func (a *ackBatcher) send(ctx context.Context, group *ackGroup) {
	defer close(group.sent)
	select {
	case <-group.full:
	case <-time.After(batchDelay):
	}
	a.mu.Lock()
	if a.open == group {
		a.open = nil
	}
	a.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	_, _ = group.pipe.Exec(ctx) // Each command has its own error.
}
