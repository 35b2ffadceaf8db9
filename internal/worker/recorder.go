package worker

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const (
	// flushDelay lets a short job's output share the commit of its result.
	flushDelay = 30 * time.Millisecond
	// terminalFlushDelay is shorter, since a person waits for the echo of each key.
	terminalFlushDelay = 4 * time.Millisecond
	// An attempt that has reported nothing for this long sends its signature alone. A shorter one signs its start
	// together with its result.
	signStartDelay = time.Second
	chunkSize      = 128 << 10
	// A program is held back while this much of its output waits for the store.
	maxBufferedBytes = 1 << 20
	// Past this many pieces in one flush, the streams keep their own order but not each other's.
	// Otherwise a program that alternates between them would make a row of every byte.
	maxOrderedChunks = 64
)

// recorder stores what an attempt produces, while it runs.
type recorder struct {
	ctx     context.Context //nolint:containedctx // The Sink's methods take none.
	worker  *Worker
	slot    *slot
	attempt *store.Attempt
	kill    context.CancelCauseFunc
	delay   time.Duration

	// sending is held for each write, and guards attempt and closed.
	sending sync.Mutex
	closed  bool
	// startTimer calls signStart.
	startTimer *time.Timer

	mu      sync.Mutex
	drained *sync.Cond
	pending store.Report
	bytes   int
	timer   *time.Timer
	// err ends all writing: the attempt was fenced, or the worker gave up.
	err error
}

func newRecorder(ctx context.Context, w *Worker, s *slot, kill context.CancelCauseFunc) *recorder {
	r := &recorder{ctx: ctx, worker: w, slot: s, attempt: s.attempt, kill: kill, delay: flushDelay}
	if s.attempt.Job.Terminal != (job.Terminal{}) {
		r.delay = terminalFlushDelay
	}
	r.drained = sync.NewCond(&r.mu)
	s.attempt.SignWith(w.Key)
	r.startTimer = time.AfterFunc(signStartDelay, r.signStart)
	if s.attempt.Number > 1 {
		r.Output(job.PhaseRun, job.Restart, nil)
	}
	return r
}

func (r *recorder) Output(phase job.Phase, stream job.Stream, data []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.bytes >= maxBufferedBytes && r.err == nil {
		r.drained.Wait()
	}
	if r.err != nil {
		return
	}
	if last := r.extendable(phase, stream, len(data)); last != nil {
		last.Data = append(last.Data, data...)
	} else {
		r.pending.Output = append(r.pending.Output, job.Event{Time: time.Now(), Phase: phase, Stream: stream, Data: slices.Clone(data)})
	}
	r.bytes += len(data)
	r.schedule()
}

func (r *recorder) extendable(phase job.Phase, stream job.Stream, size int) *job.Event {
	pieces := r.pending.Output
	for i := len(pieces) - 1; i >= 0 && pieces[i].Phase == phase; i-- {
		if pieces[i].Stream == stream {
			if len(pieces[i].Data)+size > chunkSize {
				break
			}
			return &pieces[i]
		}
		if len(pieces) < maxOrderedChunks {
			break
		}
	}
	return nil
}

func (r *recorder) Security(event job.SecurityEvent) {
	r.worker.metrics.security(event.Type)
	event.Time = time.Now()
	r.add(func(pending *store.Report) { pending.Security = append(pending.Security, event) })
}

// add lets change add something to the next report.
func (r *recorder) add(change func(*store.Report)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.pending)
	r.schedule()
}

func (r *recorder) schedule() {
	if r.timer == nil {
		r.timer = time.AfterFunc(r.delay, func() {
			if sent, _ := r.flush(store.Report{}); sent {
				r.worker.wakeWaiters(r.ctx, store.Change{ID: r.attempt.ID})
			}
		})
	}
	if r.bytes >= maxBufferedBytes/2 && r.timer.Stop() {
		r.timer.Reset(0)
	}
}

// signStart stores an empty report, for its signature. If that fails, the next report is signed all the same.
func (r *recorder) signStart() {
	r.sending.Lock()
	defer r.sending.Unlock()
	if r.worker.Key != nil && !r.closed && !r.attempt.Reported() {
		// It is repeated like any report, since the next would be dropped as a repeat if only this one's answer was lost.
		_ = r.worker.retry(r.ctx, func(ctx context.Context) error { return r.worker.Store.Report(ctx, r.attempt, store.Report{}) })
	}
}

// close commits the rest of the output together with the attempt's end.
func (r *recorder) close(last store.Report) error {
	r.startTimer.Stop()
	_, err := r.flush(last)
	return err
}

func (r *recorder) flush(end store.Report) (sent bool, err error) {
	r.sending.Lock()
	defer r.sending.Unlock()
	r.closed = r.closed || !end.Empty()

	r.mu.Lock()
	report, err := r.pending, r.err
	report.Outcome, report.Loss, report.Files, report.FileBlobs = end.Outcome, end.Loss, end.Files, end.FileBlobs
	if r.timer != nil {
		r.timer.Stop()
	}
	r.pending, r.bytes, r.timer = store.Report{}, 0, nil
	r.drained.Broadcast()
	r.mu.Unlock()
	if err != nil || report.Empty() {
		return false, err
	}
	if end := store.NewEnd(r.attempt, report); end != nil && r.slot.dispatcher != nil && r.slot.finish(end) {
		return true, nil
	}

	send := func(ctx context.Context) error { return r.worker.Store.Report(ctx, r.attempt, report) }
	// An erasure may have taken a file's content since the upload found that the tenant had it.
	if err = r.worker.retry(r.ctx, send); errors.Is(err, store.ErrNoContent) && r.worker.Store.UploadOutputs(r.ctx, r.attempt, report.FileBlobs) == nil {
		err = r.worker.retry(r.ctx, send)
	}
	if err != nil {
		r.kill(err)
		r.mu.Lock()
		r.err = err
		r.drained.Broadcast()
		r.mu.Unlock()
	}
	return err == nil, err
}
