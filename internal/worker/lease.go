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
const heartbeatsPerLease = 10

// lease is the worker's own view of its lease in Postgres. It always ends here before it ends there.
type lease struct {
	mu    sync.Mutex
	until time.Time
	// healthySince is the time since which no heartbeat has failed or come late.
	healthySince, renewed time.Time
	// since is when Postgres registered the worker. It changes if the lease runs out and the worker is reaped.
	since time.Time
	// registrations has, for the token of each claim or attempt under way, the value of since when it was sent.
	registrations map[job.ID]time.Time
	// strays are the tokens that Postgres had for this worker at the last heartbeat, and registrations did not.
	strays []job.ID
}

func newLease() *lease { return &lease{registrations: map[job.ID]time.Time{}} }

// track is called before each try of a claim, and untrack once its attempt is closed.
func (l *lease) track(token job.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.registrations[token] = l.since
}

func (l *lease) untrack(token job.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.registrations, token)
}

// deadlineOf is deadline for one attempt. Registering again does not extend it, since its job may by then run elsewhere.
func (l *lease) deadlineOf(token job.ID) func() time.Time {
	return func() time.Time {
		l.mu.Lock()
		defer l.mu.Unlock()
		if !l.registrations[token].Equal(l.since) {
			return time.Unix(0, 0)
		}
		return l.until
	}
}

func (l *lease) unknownTokens() []job.ID {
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

func (l *lease) renew(asked time.Time, length time.Duration, reply store.HeartbeatReply) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.since = reply.Since
	l.strays = slices.DeleteFunc(reply.Tokens, func(token job.ID) bool { return !l.registrations[token].IsZero() })
	if time.Since(l.renewed) > length/2 {
		l.healthySince = time.Now()
	}
	l.renewed, l.until = time.Now(), asked.Add(length-length/heartbeatsPerLease)
}

// canReap reports whether the database has been in reach for a whole lease. If it has not, the
// other workers' leases may have run out through no fault of theirs.
func (l *lease) canReap(length time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Since(l.renewed) <= length/2 && time.Since(l.healthySince) >= length
}

// leaseIsFresh reports whether half of the lease is left. A program that started with less, as after an outage,
// could be killed at once.
func (w *Worker) leaseIsFresh() bool { return time.Until(w.lease.deadline()) >= w.Lease/2 }

func (w *Worker) awaitLease(ctx context.Context) {
	for !w.leaseIsFresh() && ctx.Err() == nil {
		time.Sleep(20 * time.Millisecond)
	}
}

// keepLease also sends a heartbeat whenever a job is cancelled anywhere, since the answer says which to kill.
func (w *Worker) keepLease(ctx context.Context) {
	cancels, stop := w.Queue.Watch(queue.Cancels)
	defer stop()
	w.repeat(ctx, w.Lease/heartbeatsPerLease, cancels, w.heartbeat)
}

func (w *Worker) heartbeat(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, w.Lease/3)
	defer cancel()
	asked := time.Now()
	reply, err := w.Store.Heartbeat(ctx, w.identity(), w.Lease)
	if err != nil {
		return err
	}
	w.lease.renew(asked, w.Lease, reply)
	w.dispatcher.noteHeartbeat(reply)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range reply.Cancelled {
		if kill := w.running[id]; kill != nil {
			(*kill)(errCancelled)
		}
	}
	return nil
}
