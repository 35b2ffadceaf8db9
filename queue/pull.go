package queue

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sandtrail/sandtrail/job"
)

// puller turns asynq's polling into a pull. asynq tries each queue in turn, as fast as it can. The puller is
// a hook on its Redis client that answers "empty" for it, except for the one try that was asked for.
type puller struct {
	closed   <-chan struct{}
	requests chan job.Priority
	answers  chan bool
	// open is touched only by asynq's one polling goroutine.
	open job.Priority
}

func newPuller(ctx context.Context) *puller {
	return &puller{closed: ctx.Done(), requests: make(chan job.Priority), answers: make(chan bool, 1)}
}

// pull lets asynq try one queue, and reports whether it got a task.
func (g *puller) pull(priority job.Priority) bool {
	select {
	case g.requests <- priority:
		return <-g.answers
	case <-time.After(time.Second):
		return false
	}
}

// dequeuedPriority recognises asynq's dequeue script, the only one whose first keys are a queue and its pause flag.
func dequeuedPriority(cmd redis.Cmder) (job.Priority, bool) {
	if args := cmd.Args(); isScript(cmd) {
		second, _ := args[4].(string)
		for _, priority := range priorities {
			if strings.HasSuffix(second, ":paused") && args[3] == pendingKey(priority) {
				return priority, true
			}
		}
	}
	return "", false
}

func (g *puller) hook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		priority, ok := dequeuedPriority(cmd)
		if !ok {
			return next(ctx, cmd)
		}
		if g.open == "" && priority == priorities[0] {
			// The wait is short because asynq has already dated the task's lease.
			select {
			case g.open = <-g.requests:
			case <-g.closed:
			case <-time.After(time.Second):
			}
		}
		if priority != g.open {
			return redis.Nil
		}
		ctx, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()
		err := next(ctx, cmd)
		if redis.HasErrorPrefix(err, "NOSCRIPT") {
			return err // The same try comes again, with the script's text.
		}
		g.open = ""
		g.answers <- err == nil
		if err != nil && !errors.Is(err, redis.Nil) {
			return redis.Nil
		}
		return err
	}
}
