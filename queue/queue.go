// Package queue carries job ids and wake-ups through Redis. Nothing here is the only copy of anything,
// so losing Redis costs time and no work. Producers want package client, which is built on this one.
package queue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/sandtrail/sandtrail/internal/lib/link"
	"github.com/sandtrail/sandtrail/job"
)

const (
	// jobTask is the type of a task whose payload is a whole job, from a producer that has only Redis.
	jobTask = "sandtrail:job"
	idTask  = "sandtrail:id"

	// The newer protocol has go-redis look for pushed messages around every command.
	protocol = 2

	answerTimeout = 3 * time.Second
	// taskTimeout keeps asynq from ending a job. Workers enforce the limits.
	taskTimeout = 100 * 24 * time.Hour
)

// priorities is in order of precedence.
var priorities = [...]job.Priority{job.High, job.Normal, job.Low}

type idPayload struct {
	Version int    `json:"v"`
	ID      job.ID `json:"id"`
}

// Queue is a connection to one fleet's Redis. It is safe for concurrent use.
type Queue struct {
	connect       func() redis.UniversalClient
	address       string
	scheme        string
	redis         redis.UniversalClient
	tasks         *asynq.Client
	subscriptions *subscriptions
	wakeBatcher   wakeBatcher
	links         *link.Dialer
}

// Open takes a redis:// or rediss:// URL. With +sentinel or +cluster after the scheme, it takes the
// further addresses as addr parameters, and Sentinel's master as master_name. It does not connect yet.
func Open(rawURL string) (*Queue, error) {
	parsed, err := url.Parse(rawURL)
	if err != nil || strings.Contains(parsed.Fragment, "@") { // The parser's error may quote a part of the password.
		return nil, errors.New("read the Redis URL: write it as redis://:PASSWORD@HOST:PORT, and percent-encode any of #/?% in the password")
	}
	q := &Queue{address: parsed.Host, scheme: parsed.Scheme}
	if q.connect, err = connector(parsed); err != nil {
		return nil, fmt.Errorf("read the Redis URL: %w", err)
	}
	q.redis = q.connect()
	q.redis.AddHook(hook(pipelineHook))
	q.tasks, q.subscriptions = asynq.NewClientFromRedisClient(q.redis), &subscriptions{redis: q.redis}
	q.links = link.NewDialer(q.redis)
	return q, nil
}

// Silence stops go-redis from writing to standard error, for the whole process.
func Silence() { logging.Disable() }

// Close ends all watches. Close each Consumer first.
func (q *Queue) Close() error {
	q.wakeBatcher.sending.Wait()
	q.subscriptions.close()
	q.links.Close()
	return q.redis.Close()
}

// Enqueue adds a task for a job that is already committed. If there is one already, it does nothing.
func (q *Queue) Enqueue(ctx context.Context, id job.ID, priority job.Priority) error {
	payload, err := json.Marshal(idPayload{1, id})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	_, err = q.tasks.EnqueueContext(ctx, asynq.NewTask(idTask, payload),
		asynq.TaskID(id.String()), asynq.Queue(string(priority)), asynq.Timeout(taskTimeout))
	if err != nil && !errors.Is(err, asynq.ErrTaskIDConflict) {
		return fmt.Errorf("enqueue %s: %w", id, err)
	}
	return nil
}

// TaskState is what Redis has for a job.
type TaskState int

// The states of a task. A Stuck one was handed to a worker, or put off, and will not come soon.
const (
	Missing TaskState = iota + 1
	Pending
	Stuck
)

// State looks up a job's task.
func (q *Queue) State(ctx context.Context, id job.ID, priority job.Priority) (TaskState, error) {
	// The Inspector takes no context, and after a flush no longer knows the queues.
	state, err := q.redis.HGet(ctx, queueKey(priority)+"t:"+id.String(), "state").Result()
	switch {
	case errors.Is(err, redis.Nil):
		return Missing, nil
	case err != nil:
		return 0, fmt.Errorf("look up the task of %s: %w", id, err)
	case state == asynq.TaskStatePending.String():
		return Pending, nil
	}
	return Stuck, nil
}

func queueKey(priority job.Priority) string   { return "asynq:{" + string(priority) + "}:" }
func pendingKey(priority job.Priority) string { return queueKey(priority) + "pending" }
