package access

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const (
	// commitInterval is how long reads are gathered, and so what a crash usually loses.
	commitInterval = 500 * time.Millisecond
	// Once a read has waited for maxDelay, or maxPending wait, no further one is served until they are committed.
	maxDelay   = 2 * time.Second
	maxPending = 10_000
	// readsPerCommit bounds the size of an event.
	readsPerCommit = 1000
	commitTimeout  = 10 * time.Second
)

// Recorder gathers a server's reads and commits them together, so that no request waits for the disk. It is safe for
// concurrent use.
type Recorder struct {
	db *store.Store
	// committing lets one commit run at a time.
	committing *semaphore.Weighted

	mu sync.Mutex
	// pending is oldest first. A read stays in it until its commit is confirmed.
	pending []read
}

// NewRecorder returns a Recorder that commits in time only while Run runs.
func NewRecorder(db *store.Store) *Recorder {
	return &Recorder{db: db, committing: semaphore.NewWeighted(1)}
}

// Add notes a read that is about to be served. It fails, and the read must then be refused, if earlier ones are overdue
// and cannot be committed.
func (r *Recorder) Add(ctx context.Context, by Reader, id job.ID, what What) error {
	if waiting := r.waiting(); len(waiting) >= maxPending || (len(waiting) > 0 && time.Since(waiting[0].Time) > maxDelay) {
		if err := r.Flush(ctx); err != nil {
			return err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending = append(r.pending, read{by, id, what, time.Now()})
	return nil
}

func (r *Recorder) waiting() []read {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.pending
}

// Flush commits the reads that have been added so far. One whose commit was not confirmed is sent again by the next call.
func (r *Recorder) Flush(ctx context.Context) error {
	if err := r.committing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.committing.Release(1)
	// A commit that was cut off might succeed, and would then be repeated.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitTimeout)
	defer cancel()
	for left := r.waiting(); len(left) > 0; {
		count := min(len(left), readsPerCommit)
		if err := commit(ctx, r.db, left[:count]); err != nil {
			return err
		}
		r.mu.Lock()
		left, r.pending = left[count:], r.pending[count:]
		r.mu.Unlock()
	}
	return nil
}

// Run commits at intervals until ctx ends, and then once more.
func (r *Recorder) Run(ctx context.Context, logger *slog.Logger) {
	ticker := time.NewTicker(commitInterval)
	defer ticker.Stop()
	for failing := false; ; {
		select {
		case <-ctx.Done():
			if err := r.Flush(context.WithoutCancel(ctx)); err != nil {
				logger.Error("some reads are not on the record", "reads", len(r.waiting()), "error", err)
			}
			return
		case <-ticker.C:
		}
		err := r.Flush(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			logger.Warn("reads cannot be recorded, and will be refused until they can", "error", err)
		}
		failing = err != nil
	}
}
