package queue

import (
	"context"
	"fmt"
	"iter"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/sandtrail/sandtrail/job"
)

// bulkSize is how many tasks share a round trip.
const bulkSize = 256

// EnqueueAll is Enqueue for many jobs, in order and in few round trips.
func (q *Queue) EnqueueAll(ctx context.Context, jobs iter.Seq2[job.ID, job.Priority]) error {
	pipe := q.redis.Pipeline()
	send := func() error {
		ctx, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()
		if _, err := pipe.Exec(ctx); err != nil {
			return fmt.Errorf("enqueue: %w", err)
		}
		return nil
	}
	// The first task of each queue goes alone, which has its server load asynq's script.
	pipelined, begun := context.WithValue(ctx, pipeKey{}, pipe), map[job.Priority]context.Context{job.High: ctx, job.Normal: ctx, job.Low: ctx}
	for id, priority := range jobs {
		err := q.Enqueue(begun[priority], id, priority)
		if begun[priority] = pipelined; err == nil && pipe.Len() >= bulkSize {
			err = send()
		}
		if err != nil {
			return err
		}
	}
	return send()
}

type pipeKey struct{}

// pipelineHook is a hook that puts a script into the pipeline that its context holds, and tells asynq that the
// task was added. asynq has no call for several tasks, and the only other answer is that it was there already.
func pipelineHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		pipe, pipelined := ctx.Value(pipeKey{}).(redis.Pipeliner)
		script, ok := cmd.(*redis.Cmd)
		if !pipelined || !ok || !isScript(cmd) {
			return next(ctx, cmd)
		}
		script.SetVal(int64(1))
		return pipe.Process(ctx, cmd)
	}
}

func isScript(cmd redis.Cmder) bool {
	return strings.HasPrefix(cmd.Name(), "eval") && len(cmd.Args()) > 4
}

// hook is a redis.Hook for single commands only.
type hook func(next redis.ProcessHook) redis.ProcessHook

func (h hook) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return h(next) }
func (hook) DialHook(next redis.DialHook) redis.DialHook            { return next }

func (hook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}
