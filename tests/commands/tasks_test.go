package commands_test

import (
	"strings"
	"testing"

	"github.com/hibiken/asynq"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/queue"
)

func TestProducerWithOnlyRedis(t *testing.T) {
	f := working(t, "SANDTRAIL_REDIS_TENANT=tasks")
	server, err := asynq.ParseRedisURI(f.RedisURL)
	testenv.Must(t, err)
	producer, tenant := asynq.NewClient(server), f.Tenant("tasks")
	defer producer.Close()
	for key, c := range map[string]struct {
		kind, payload string
		status        job.Status
		text          string
	}{
		"good":    {"sandtrail:job", `{"cmd": "echo ran"}`, job.Succeeded, "ran\n"},
		"field":   {"sandtrail:job", `{"cmd": "true", "colour": "red"}`, job.Rejected, "colour: unknown field"},
		"bytes":   {"sandtrail:job", "\xff\x00", job.Rejected, "not UTF-8"},
		"secrets": {"sandtrail:job", `{"cmd": "true", "secrets": {"A": "canary-value"}}`, job.Rejected, "secrets"},
		"type":    {"email:send", `{}`, job.Rejected, "email:send"},
	} {
		_, err := producer.Enqueue(asynq.NewTask(c.kind, []byte(c.payload)), asynq.TaskID(key), asynq.Queue("high"))
		testenv.Must(t, err)
		var ids []job.ID
		testenv.Await(t, "the task to be recorded", func() bool {
			ids, err = tenant.Find(t.Context(), job.Filter{Key: key})
			return err == nil && len(ids) == 1
		})
		if got := f.Result(ids[0]); got.Status != c.status || !strings.Contains(got.Stdout+got.Message, c.text) || strings.Contains(got.Message, "canary") {
			t.Errorf("%s: got %+v", key, got)
		}
	}
}

func TestATaskDeliveredTwiceRunsOnce(t *testing.T) {
	f := working(t)
	q, err := queue.Open(f.RedisURL)
	testenv.Must(t, err)
	defer q.Close()
	acknowledged := func(id job.ID, priority job.Priority) bool {
		state, err := q.State(t.Context(), id, priority)
		return err == nil && state == queue.Missing
	}
	again := func(id job.ID) {
		testenv.Must(t, q.Enqueue(t.Context(), id, job.High))
		testenv.Await(t, "the second task to be acknowledged", func() bool { return acknowledged(id, job.High) })
	}

	id := f.Submit(job.Job{Cmd: "echo once; sleep 25"})
	f.AwaitOutput(id)
	again(id)
	f.OK("enqueue", "cancel", id.String())
	testenv.Await(t, "the first task to be acknowledged", func() bool { return acknowledged(id, job.Normal) })
	again(id)
	if n := testenv.Query[int](t, f.Store, "SELECT count(*) FROM audit.executions"); n != 1 {
		t.Errorf("it ran %d times", n)
	}
}

func TestAlternatingStreamsMakeFewRows(t *testing.T) {
	f := working(t)
	got := f.Do(job.Job{Cmd: "for ((i = 0; i < 20000; i++)); do printf a; printf b >&2; done"})
	if got.Stdout != strings.Repeat("a", 20000) || got.Stderr != strings.Repeat("b", 20000) {
		t.Errorf("got %s with %d and %d bytes", got.Status, len(got.Stdout), len(got.Stderr))
	}
	if !testenv.Query[bool](t, f.Store, "SELECT max(seq) = count(*) AND min(seq) = 1 AND count(*) < 20000 FROM audit.output_chunks") {
		t.Error("the chunks have a gap, or are one for each write")
	}
}
