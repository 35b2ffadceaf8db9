package worker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// lateRecorder takes an attempt's connections and security events in a workspace, where they can go on after its end.
// Until then it passes them to the attempt's recorder.
type lateRecorder struct {
	ctx     context.Context //nolint:containedctx // Its callers have none.
	worker  *Worker
	attempt *store.Attempt
	// refused is set once the store has said that it takes no more.
	refused atomic.Bool
	// onRefusal ends the connections, which can no longer be recorded. It is set before detach.
	onRefusal func()
	sending   sync.Mutex

	mu sync.Mutex
	// own is nil once the attempt's last report is being made.
	own     *recorder
	pending store.Report
	// waiting holds reports back until that one has been stored, so that they keep their order.
	waiting, scheduled bool
}

func newLateRecorder(ctx context.Context, w *Worker, a *store.Attempt, own *recorder) *lateRecorder {
	return &lateRecorder{ctx: ctx, worker: w, attempt: a, own: own, onRefusal: func() {}}
}

// canRecord is false without a lease, since the workspace may by then be another worker's.
func (r *lateRecorder) canRecord() bool {
	return !r.refused.Load() && time.Now().Before(r.worker.lease.deadline())
}

func (r *lateRecorder) Security(event job.SecurityEvent) {
	r.worker.metrics.security(event.Type)
	event.Time = time.Now()
	r.add(func(pending *store.Report) { pending.Security = append(pending.Security, event) })
}

func (r *lateRecorder) add(change func(*store.Report)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.own != nil {
		r.own.add(change)
		return
	}
	change(&r.pending)
	r.schedule()
}

func (r *lateRecorder) schedule() {
	if !r.waiting && !r.scheduled && !r.pending.Empty() {
		r.scheduled = true
		time.AfterFunc(flushDelay, r.flush)
	}
}

// detach is called before the attempt's last report, and resume after it.
func (r *lateRecorder) detach() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.own, r.waiting = nil, true
}

func (r *lateRecorder) resume() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting = false
	r.schedule()
}

func (r *lateRecorder) flush() {
	r.sending.Lock()
	defer r.sending.Unlock()
	r.mu.Lock()
	report := r.pending
	r.pending, r.scheduled = store.Report{}, false
	r.mu.Unlock()
	if report.Empty() || r.refused.Load() {
		return
	}
	if err := r.worker.retry(r.ctx, func(ctx context.Context) error { return r.worker.Store.ReportLate(ctx, r.attempt, report) }); err != nil {
		r.refused.Store(true)
		r.onRefusal()
	}
}
