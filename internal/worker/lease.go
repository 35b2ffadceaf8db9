package worker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/queue"
	"github.com/sandtrail/sandtrail/store"
)

// A worker renews its lease this many times within its length.
const beatsPerLease = 10

// lease is the worker's own, cautious view of its lease in Postgres.
type lease struct {
	mu    sync.Mutex
	until time.Time
	// steady is since when no heartbeat has failed or come late.
	steady, renewed time.Time
	// since is when Postgres registered the worker. Each time that it gives the worker up, a new term begins.
	since time.Time
	// terms has the term in which each claim under way, or its attempt, was asked for.
	terms map[job.ID]time.Time
	// strays are tokens that Postgres had for this worker at the last beat, and terms did not.
	strays []job.ID
}

func newLease() *lease { return &lease{terms: map[job.ID]time.Time{}} }

// cover is called before each try of a claim, and uncover once its attempt is closed.
func (l *lease) cover(token job.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.terms[token] = l.since
}

func (l *lease) uncover(token job.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.terms, token)
}

// of is deadline for one attempt. A later term does not revive it, since its job may run elsewhere by then.
func (l *lease) of(a *store.Attempt) func() time.Time {
	return func() time.Time {
		l.mu.Lock()
		defer l.mu.Unlock()
		if !l.terms[a.Token()].Equal(l.since) {
			return time.Unix(0, 0)
		}
		return l.until
	}
}

func (l *lease) strayTokens() []job.ID {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.strays
}

// deadline is when this worker's programs must be dead, which is before anyone may take their jobs.
func (l *lease) deadline() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.until
}

func (l *lease) renew(asked time.Time, length time.Duration, pulse store.Pulse) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.since = pulse.Since
	l.strays = slices.DeleteFunc(pulse.Tokens, func(token job.ID) bool { return !l.terms[token].IsZero() })
	if time.Since(l.renewed) > length/2 {
		l.steady = time.Now()
	}
	l.renewed, l.until = time.Now(), asked.Add(length-length/beatsPerLease)
}

// mayJudge reports whether the database has been in reach for a whole lease. If it has not, the
// others' leases may have run out through no fault of theirs.
func (l *lease) mayJudge(length time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Since(l.renewed) <= length/2 && time.Since(l.steady) >= length
}

// awaitLease returns once half of the lease is left, or ctx ends. A program that began on less, as after
// an outage, could be killed at once.
func (w *Worker) awaitLease(ctx context.Context) {
	for time.Until(w.lease.deadline()) < w.Lease/2 && ctx.Err() == nil {
		time.Sleep(20 * time.Millisecond)
	}
}

// keepLease also beats whenever a job is cancelled anywhere, since the answer says which to kill.
func (w *Worker) keepLease(ctx context.Context) {
	cancels, stop := w.Queue.Watch(queue.Cancels)
	defer stop()
	w.every(ctx, w.Lease/beatsPerLease, cancels, w.beat)
}

func (w *Worker) beat(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, w.Lease/3)
	defer cancel()
	asked := time.Now()
	pulse, err := w.Store.Heartbeat(ctx, w.identity(), w.Lease)
	if err != nil {
		return err
	}
	w.lease.renew(asked, w.Lease, pulse)
	w.desk.learn(pulse)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range pulse.Cancelled {
		if r := w.running[id]; r != nil {
			r.kill(errCancelled)
		}
	}
	return nil
}
