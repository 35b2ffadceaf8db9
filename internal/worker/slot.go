package worker

import (
	"context"
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/store"
)

// slot is one attempt's hold on a worker. Its methods are how the attempt's goroutine calls the dispatcher. That of
// a process or a build has none.
type slot struct {
	dispatcher *dispatcher
	flow       *flow
	attempt    *store.Attempt
	began      time.Time
	// work, if set, does the work of a build, in place of running the attempt's job.
	work func(context.Context, sink) store.Report

	// end is set once the slot has been given back with it, and ended says whether the exchange committed it.
	end   *store.End
	ended chan bool
	// committed says that it did, so that the slot is free in Postgres too.
	committed bool

	// borrowing guards extra, the further slots that the attempt holds.
	borrowing sync.Mutex
	extra     int
}

func newSlot(d *dispatcher, f *flow, a *store.Attempt) *slot {
	return &slot{dispatcher: d, flow: f, attempt: a, began: time.Now(), ended: make(chan bool, 1)}
}

// run runs the attempt to its end, and gives the slot back.
func (s *slot) run() {
	d, w, a := s.dispatcher, s.dispatcher.worker, s.attempt
	w.awaitLease(d.life.work)
	w.runAttempt(d.life, s)
	w.lease.untrack(a.Token())
	if !s.committed {
		d.calls <- func() {
			if s.end == nil {
				d.scheduler.release(s.flow, time.Since(s.began))
			}
			// Its end may have unblocked a workspace or a capped tenant, or queued the job again.
			d.pending, d.hostFull, d.lister.stale = d.pending-1, false, true
		}
	}
	w.wakeWaiters(d.life.records, store.Change{ID: a.ID, Batch: a.Batch})
}

// finish gives the slot back, and has the next exchange commit the attempt's end. It reports whether that did.
func (s *slot) finish(end *store.End) bool {
	d := s.dispatcher
	s.end = end
	d.calls <- func() {
		if len(d.ends) == 0 {
			d.endsSince = time.Now()
		}
		d.ends, d.hostFull = append(d.ends, s), false
		d.scheduler.release(s.flow, time.Since(s.began))
	}
	s.committed = <-s.ended
	return s.committed
}

// borrow takes one more slot for the attempt, if one is free and no job waits for it. It is executor.Task.Borrow.
func (s *slot) borrow(ctx context.Context) (release func(), ok bool) {
	d, granted := s.dispatcher, make(chan bool, 1)
	d.calls <- func() {
		free := d.freeSlots() > 0 && !d.queued.Load() && !d.lister.stale && d.scheduler.idle()
		if free {
			d.scheduler.take(s.flow)
		}
		granted <- free
	}
	if !<-granted {
		return nil, false
	}
	giveBack := func() {
		d.calls <- func() {
			d.scheduler.release(s.flow, 0)
			d.hostFull, d.lister.stale = false, true
		}
	}
	if !s.addExtra(ctx, 1) {
		giveBack()
		return nil, false
	}
	return func() {
		s.addExtra(d.life.records, -1)
		giveBack()
	}, true
}

// addExtra changes the attempt's count of further slots in Postgres. If a call fails, the count there may be
// too high until the next one, or the attempt's end.
func (s *slot) addExtra(ctx context.Context, change int) bool {
	s.borrowing.Lock()
	defer s.borrowing.Unlock()
	w := s.dispatcher.worker
	ctx, cancel := context.WithTimeout(ctx, w.Lease/3)
	defer cancel()
	granted, _ := w.Store.SetExtraSlots(ctx, s.attempt, s.extra+change)
	if granted || change < 0 {
		s.extra += change
	}
	return granted
}
