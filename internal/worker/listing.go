package worker

import (
	"context"
	"maps"
	"time"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const (
	// A listing has the first flows of each tenant and priority. One that has more is scanned, a page at a time.
	listedFlows = 32
	scanPage    = 128
	// While jobs are known to wait, a worker lists no more often than minListInterval, and spends at most
	// one part in listCostFactor of its time on listings, and as much on scans.
	minListInterval = 25 * time.Millisecond
	listCostFactor  = 20
	// rescanInterval is the time between scans that find nothing to run.
	rescanInterval = 5 * time.Second
)

// lister keeps the scheduler's view of the queue up to date, at a bounded cost to Postgres.
type lister struct {
	store     *store.Store
	worker    store.Worker
	scheduler *scheduler

	// stale says that jobs may have been queued, or unblocked, since the last listing.
	stale    bool
	listedAt time.Time
	cost     time.Duration
	scans    map[tenantQueue]*scan
	// nextScan is the earliest time for the next page of any scan.
	nextScan time.Time
}

type tenantQueue struct {
	tenant   string
	priority job.Priority
}

// scan is a pass over the flows of a tenant and priority that follow those in the listing.
type scan struct {
	after store.FlowID
	// due is when its next page is, and found whether it has come upon a flow that is not blocked.
	due         time.Time
	found, done bool
}

// listDue returns from when a listing should come before the next claim, or the zero time if none need.
func (l *lister) listDue() time.Time {
	switch {
	case !l.scheduler.idle():
		return l.listedAt.Add(max(minListInterval, listCostFactor*l.cost))
	case l.stale:
		return l.listedAt.Add(min(2*l.cost, maxRest))
	}
	return time.Time{}
}

func (l *lister) nextPage() (first *scan, due time.Time) {
	for _, s := range l.scans {
		if !s.done && (first == nil || s.due.Before(first.due)) {
			first, due = s, s.due
		}
	}
	if first != nil && due.Before(l.nextScan) {
		due = l.nextScan
	}
	return first, due
}

// refresh lists and scans as far as is due, and returns when it should be called again for its own sake.
func (l *lister) refresh(ctx context.Context) (again time.Time, err error) {
	if due := l.listDue(); !due.IsZero() && !time.Now().Before(due) {
		err = l.list(ctx)
	} else if l.stale {
		again = due
	}
	if s, due := l.nextPage(); err == nil && s != nil && !time.Now().Before(due) {
		err = l.scanPage(ctx, s)
	}
	_, due := l.nextPage()
	return earliest(again, due), err
}

func (l *lister) list(ctx context.Context) error {
	began := time.Now()
	flows, err := l.store.ListFlows(ctx, l.worker, listedFlows)
	if err != nil {
		return err
	}
	l.stale, l.listedAt = false, time.Now()
	// One slow answer, as after an outage, must not put off the next listing for long.
	l.cost = min(time.Since(began), 2*l.cost+time.Millisecond)

	counts, cutAfter := map[tenantQueue]int{}, map[tenantQueue]store.FlowID{}
	for _, f := range flows {
		queue := tenantQueue{f.Tenant, f.Priority}
		if counts[queue]++; counts[queue] == listedFlows {
			cutAfter[queue] = f.FlowID
		}
	}
	l.scheduler.update(flows, func(id store.FlowID) bool {
		last, cut := cutAfter[tenantQueue{id.Tenant, id.Priority}]
		return !cut || id.Key <= last.Key
	})
	maps.DeleteFunc(l.scans, func(queue tenantQueue, s *scan) bool {
		return counts[queue] < listedFlows || (s.done && (s.found || began.Sub(s.due) > rescanInterval))
	})
	for queue, last := range cutAfter {
		if l.scans[queue] == nil {
			l.scans[queue] = &scan{after: last, due: began}
		}
	}
	return nil
}

func (l *lister) scanPage(ctx context.Context, s *scan) error {
	began := time.Now()
	flows, err := l.store.ListFlowsAfter(ctx, l.worker, s.after, scanPage)
	if err != nil {
		return err
	}
	from := s.after
	s.due, s.done = time.Now(), len(flows) < scanPage
	l.nextScan = s.due.Add(min(listCostFactor*time.Since(began), time.Second))
	for _, f := range flows {
		s.after, s.found = f.FlowID, s.found || f.State == store.FlowReady || f.State == store.FlowUnknown
	}
	l.scheduler.update(flows, func(id store.FlowID) bool {
		return id.Tenant == from.Tenant && id.Priority == from.Priority && id.Key > from.Key && (s.done || id.Key <= s.after.Key)
	})
	return nil
}
