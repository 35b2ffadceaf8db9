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
	// pollInterval bounds the cost of a lost wake-up.
	pollInterval = 500 * time.Millisecond
	// pageSize, and at most one chunk more, is all the output that is held for a follower, however slow.
	pageSize = 64 * job.KiB
)

// feeds follows jobs. Followers at one place in a job share their reads, and one query polls for all jobs,
// so the database's load does not grow with their number. They only read what is stored, so none holds up a job.
type feeds struct {
	Config
	flights singleflight.Group

	mu   sync.Mutex
	jobs map[job.ID]*feed
	// ticks numbers the wake-ups, so that a read is never shared with someone who was woken after it began.
	ticks uint64
}

// feed is one job that has followers. The mutex of feeds guards it.
type feed struct {
	followers int
	stop      func()
	tick      uint64
	// changed is closed and replaced at each wake-up.
	changed chan struct{}
	// mark changes when the job does, as the poll last saw it.
	mark store.ProgressMark
}

func newFeeds(config Config) *feeds { return &feeds{Config: config, jobs: map[job.ID]*feed{}} }

// follow passes on a job's pages from after on, until the job has ended or each returns false.
func (f *feeds) follow(ctx context.Context, tenant string, id job.ID, after int64, each func(store.Page) (bool, error)) error {
	own, leave := f.join(id)
	defer leave()
	for {
		f.mu.Lock()
		tick, changed := own.tick, own.changed
		f.mu.Unlock()
		from := after
		page, err := share(ctx, &f.flights, fmt.Sprint(id, tick, from, " ", tenant), func(ctx context.Context) (store.Page, error) {
			return f.Store.EventsWithin(ctx, tenant, id, from, pageSize)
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
		if goOn, err := each(page); err != nil || !goOn || ended {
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

// await returns once a job has ended.
func (f *feeds) await(ctx context.Context, tenant string, id job.ID) error {
	return f.follow(ctx, tenant, id, math.MaxInt64, func(store.Page) (bool, error) { return true, nil })
}

func (f *feeds) join(id job.ID) (own *feed, leave func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if own = f.jobs[id]; own == nil {
		woken, unwatch := f.Queue.Watch(queue.Progress(id))
		done := make(chan struct{})
		own = &feed{changed: make(chan struct{}), stop: func() { close(done); unwatch() }}
		f.jobs[id] = own
		f.wake(own)
		go f.relay(own, woken, done)
	}
	own.followers++
	return own, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if own.followers--; own.followers == 0 {
			delete(f.jobs, id)
			own.stop()
		}
	}
}

func (f *feeds) relay(own *feed, woken, done <-chan struct{}) {
	for {
		select {
		case <-done:
			return
		case <-woken:
			f.mu.Lock()
			f.wake(own)
			f.mu.Unlock()
		}
	}
}

// wake needs the mutex held.
func (f *feeds) wake(own *feed) {
	close(own.changed)
	f.ticks++
	own.tick, own.changed = f.ticks, make(chan struct{})
}

// poll wakes the feeds whose wake-up Redis may have lost.
func (f *feeds) poll(ctx context.Context) {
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
		marks := f.marks(ctx, ids)
		f.mu.Lock()
		for _, id := range ids {
			if own := f.jobs[id]; own != nil && (marks[id] == "" || marks[id] != own.mark) {
				own.mark = marks[id]
				f.wake(own)
			}
		}
		f.mu.Unlock()
	}
}

// marks has none for a job that has ended. Nor has it if the database fails, which the followers then learn.
func (f *feeds) marks(ctx context.Context, ids []job.ID) map[job.ID]store.ProgressMark {
	ctx, cancel := context.WithTimeout(ctx, stall)
	defer cancel()
	marks, _ := f.Store.ProgressMarks(ctx, ids)
	return marks
}
