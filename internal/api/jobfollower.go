package api

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/queue"
	"github.com/sandtrail/sandtrail/store"
)

const (
	// pollInterval is the longest that a lost Redis wake-up delays a follower.
	pollInterval = 500 * time.Millisecond
	// followPageSize limits the output held in memory for one follower, however slowly it reads. A page may exceed it
	// by one chunk.
	followPageSize = 64 * job.KiB
)

// jobFollower streams jobs' output to clients. Followers at the same position in a job share one read, and one query
// polls for all jobs, so the database's load does not grow with the number of followers. Followers read only what is
// already stored, so a slow one never holds up a job.
type jobFollower struct {
	Config
	sharedReads singleflight.Group

	mu   sync.Mutex
	jobs map[job.ID]*followedJob
	// lastGeneration numbers the wake-ups. A follower shares a read only within one generation, so it never gets a
	// result that was read before it was woken.
	lastGeneration uint64
}

// followedJob is the state of one job that has followers. It is guarded by jobFollower.mu.
type followedJob struct {
	followers  int
	stop       func()
	generation uint64
	// changed is closed and replaced at each wake-up.
	changed chan struct{}
	// mark is the job's progress mark at the last poll.
	mark store.ProgressMark
}

func newJobFollower(config Config) *jobFollower {
	return &jobFollower{Config: config, jobs: map[job.ID]*followedJob{}}
}

// follow calls each for every page of output after the given sequence number, until the job has ended or each returns
// false.
func (f *jobFollower) follow(ctx context.Context, tenant string, id job.ID, after int64, each func(store.Page) (bool, error)) error {
	followed, unsubscribe := f.subscribe(id)
	defer unsubscribe()
	for {
		f.mu.Lock()
		generation, changed := followed.generation, followed.changed
		f.mu.Unlock()
		from := after
		page, err := sharedRead(ctx, &f.sharedReads, fmt.Sprint(id, generation, from, " ", tenant), func(ctx context.Context) (store.Page, error) {
			return f.Store.EventsWithin(ctx, tenant, id, from, followPageSize)
		})
		if err != nil {
			return err
		}
		if len(page.Events) > 0 {
			after = page.Events[len(page.Events)-1].Seq
		}
		if page.More {
			page.End = ""
		}
		more, ended := page.More, page.End != ""
		if keepGoing, err := each(page); err != nil || !keepGoing || ended {
			return err
		} else if more {
			continue
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// waitForEnd returns once a job has ended.
func (f *jobFollower) waitForEnd(ctx context.Context, tenant string, id job.ID) error {
	return f.follow(ctx, tenant, id, math.MaxInt64, func(store.Page) (bool, error) { return true, nil })
}

func (f *jobFollower) subscribe(id job.ID) (followed *followedJob, unsubscribe func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if followed = f.jobs[id]; followed == nil {
		woken, unwatch := f.Queue.Watch(queue.Progress(id))
		done := make(chan struct{})
		followed = &followedJob{changed: make(chan struct{}), stop: func() { close(done); unwatch() }}
		f.jobs[id] = followed
		f.wake(followed)
		go f.forwardWakeUps(followed, woken, done)
	}
	followed.followers++
	return followed, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if followed.followers--; followed.followers == 0 {
			delete(f.jobs, id)
			followed.stop()
		}
	}
}

func (f *jobFollower) forwardWakeUps(followed *followedJob, woken, done <-chan struct{}) {
	for {
		select {
		case <-done:
			return
		case <-woken:
			f.mu.Lock()
			f.wake(followed)
			f.mu.Unlock()
		}
	}
}

// wake tells a job's followers to read again. The caller must hold f.mu.
func (f *jobFollower) wake(followed *followedJob) {
	close(followed.changed)
	f.lastGeneration++
	followed.generation, followed.changed = f.lastGeneration, make(chan struct{})
}

// poll wakes the followers of jobs that have changed or ended, in case Redis has lost a wake-up.
func (f *jobFollower) poll(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pollInterval):
		}
		f.mu.Lock()
		ids := slices.Collect(maps.Keys(f.jobs))
		f.mu.Unlock()
		if len(ids) == 0 {
			continue
		}
		marks := f.readMarks(ctx, ids)
		f.mu.Lock()
		for _, id := range ids {
			if followed := f.jobs[id]; followed != nil && (marks[id] == "" || marks[id] != followed.mark) {
				followed.mark = marks[id]
				f.wake(followed)
			}
		}
		f.mu.Unlock()
	}
}

// readMarks returns no mark for a job that has ended. It ignores a database error: the missing marks then wake the
// followers, whose own reads report it.
func (f *jobFollower) readMarks(ctx context.Context, ids []job.ID) map[job.ID]store.ProgressMark {
	ctx, cancel := context.WithTimeout(ctx, idleTimeout)
	defer cancel()
	marks, _ := f.Store.ProgressMarks(ctx, ids)
	return marks
}
