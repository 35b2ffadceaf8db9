package queue_test

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hibiken/asynq"
	"pgregory.net/rapid"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/queue"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var priorities = []job.Priority{job.High, job.Normal, job.Low}

func open(t *testing.T, url string) *queue.Queue {
	q, err := queue.Open(url)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = q.Close() })
	return q
}

func consume(t *testing.T, q *queue.Queue) *queue.Consumer {
	c, err := q.Consume(4, func() {}, slog.New(slog.DiscardHandler))
	testenv.Must(t, err)
	t.Cleanup(c.Close)
	return c
}

func take(t *testing.T, c *queue.Consumer, priority job.Priority) (d *queue.Delivery) {
	t.Helper()
	testenv.Await(t, "a task", func() bool {
		d = c.TakeOnly(priority)
		return d != nil
	})
	return d
}

func TestEachQueueDeliversItsTasksOnceAndInOrder(t *testing.T) {
	t.Parallel()
	q := open(t, testenv.Redis(t))
	c := consume(t, q)
	rapid.Check(t, func(r *rapid.T) {
		want := map[job.Priority][]job.ID{}
		testenv.Must(t, q.EnqueueAll(t.Context(), func(yield func(job.ID, job.Priority) bool) {
			for _, priority := range rapid.SliceOfN(rapid.SampledFrom(priorities), 0, 20).Draw(r, "priorities") {
				id := job.NewID()
				want[priority] = append(want[priority], id)
				for range rapid.IntRange(1, 2).Draw(r, "times enqueued") {
					yield(id, priority)
				}
			}
		}))
		for priority, ids := range want {
			for i, id := range ids {
				d := take(t, c, priority)
				if d.Done(nil); d.ID != id || d.Priority != priority {
					r.Fatalf("task %d of %s is %+v, want %s", i, priority, d, id)
				}
			}
		}
		if d := c.Take(job.High); d != nil {
			d.Done(nil)
			r.Fatalf("a further task came: %+v", d)
		}
	})
}

func TestATaskStaysInRedisUntilItIsSettled(t *testing.T) {
	t.Parallel()
	q := open(t, testenv.Redis(t))
	c, id := consume(t, q), job.NewID()
	awaitState := func(want queue.TaskState) {
		t.Helper()
		testenv.Await(t, "the task's state", func() bool {
			state, err := q.State(t.Context(), id, job.Low)
			return err == nil && state == want
		})
	}
	testenv.Must(t, q.Enqueue(t.Context(), id, job.Low))
	awaitState(queue.Pending)
	d := take(t, c, job.Low)
	awaitState(queue.Stuck)
	d.Done(errors.New("not now"))
	again := take(t, c, job.Low)
	if again.Done(nil); again.ID != id {
		t.Errorf("the second delivery is %+v", again)
	}
	awaitState(queue.Missing)
}

func TestTasksOfProducersThatHaveOnlyRedis(t *testing.T) {
	t.Parallel()
	url := testenv.Redis(t)
	c := consume(t, open(t, url))
	options, err := asynq.ParseRedisURI(url)
	testenv.Must(t, err)
	producer := asynq.NewClient(options)
	defer producer.Close()
	for _, task := range []struct{ kind, payload, fault string }{
		{"sandtrail:job", `{"cmd": "true"}`, ""},
		{"sandtrail:job", `{"comand": "true"}`, "comand"},
		{"sandtrail:id", `{}`, "names no job"},
		{"email:send", `{}`, `its type is "email:send"`},
	} {
		info, err := producer.Enqueue(asynq.NewTask(task.kind, []byte(task.payload)), asynq.Queue("normal"))
		testenv.Must(t, err)
		d := take(t, c, job.Normal)
		d.Done(nil)
		asWanted := d.Malformed == nil && task.fault == "" && d.Job.Cmd == "true" || d.Malformed != nil && task.fault != "" && strings.Contains(d.Malformed.Error(), task.fault)
		if !asWanted || d.TaskID != info.ID || !d.ID.IsZero() {
			t.Errorf("%+v came as %+v", task, d)
		}
	}
}

func TestWakeUpsReachEveryWatcherOfTheirTopic(t *testing.T) {
	t.Parallel()
	url := testenv.Redis(t)
	sender, receiver := open(t, url), open(t, url)
	await := func(woken <-chan struct{}) {
		t.Helper()
		select {
		case <-woken:
		case <-time.After(testenv.Patience):
			t.Fatal("a watcher was not woken")
		}
	}
	rapid.Check(t, func(r *rapid.T) {
		topics := []queue.Topic{queue.Progress(job.NewID()), queue.Progress(job.NewID()), queue.Progress(job.NewID())}
		watched := rapid.SliceOfN(rapid.SampledFrom(topics), 1, 6).Draw(r, "watched")
		var watchers []<-chan struct{}
		for _, topic := range watched {
			woken, stop := receiver.Watch(topic)
			defer stop()
			await(woken) // The subscription has begun.
			watchers = append(watchers, woken)
		}
		sent := rapid.SliceOfN(rapid.SampledFrom(topics), 1, 3).Draw(r, "sent")
		if rapid.Bool().Draw(r, "batched") {
			sender.WakeSoon(sent...)
		} else {
			sender.Wake(t.Context(), sent...)
		}
		for i, topic := range watched {
			if slices.Contains(sent, topic) {
				await(watchers[i])
			}
		}
		for i, topic := range watched {
			if !slices.Contains(sent, topic) && len(watchers[i]) > 0 {
				r.Fatalf("the watcher of %s was woken by %v", topic, sent)
			}
		}
	})
}

func TestABadURLIsNamedWithoutItsPassword(t *testing.T) {
	for url, want := range map[string]string{
		"redis://:hunter2@127.0.0.1:port":     "write it as redis://:PASSWORD@HOST:PORT",
		"redis+ring://:hunter2@127.0.0.1":     "neither +sentinel nor +cluster",
		"redis+sentinel://:hunter2@127.0.0.1": "needs master_name",
	} {
		if _, err := queue.Open(url); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v", url, err)
		}
	}
}
