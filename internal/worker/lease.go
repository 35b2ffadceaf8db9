package worker

import (
	"context"
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/queue"
)

// A worker renews its lease this many times within its length.
const beatsPerLease = 10

// lease is the worker's own, cautious view of its lease in Postgres.
type lease struct {
	mu    sync.Mutex
	until time.Time
	// steady is since when no heartbeat has failed or come late.
	steady, renewed time.Time
}

// deadline is when this worker's programs must be dead, which is before anyone may take their jobs.
func (l *lease) deadline() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.until
}

func (l *lease) renew(asked time.Time, length time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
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
	w.lease.renew(asked, w.Lease)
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
