package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const (
	// leasesPerSync sets how often images are exchanged and collected when nothing asks for it: every 20 s by default.
	leasesPerSync = 5
	// transferTimeout bounds one round of pushing and pulling.
	transferTimeout = time.Hour
)

// imageSync has the images that wait to be pushed to the fleet's registry, or pulled from it.
type imageSync struct {
	due chan struct{}

	mu     sync.Mutex
	toPush map[string]bool
	// toPull has nil for an image that waits, and otherwise why it could not be pulled.
	toPull map[string]error
}

func newImageSync() *imageSync {
	return &imageSync{due: make(chan struct{}, 1), toPush: map[string]bool{}, toPull: map[string]error{}}
}

// publish has an image pushed, so that any host can run its jobs again.
func (s *imageSync) publish(digest string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, known := s.toPush[digest]; !known {
		s.toPush[digest] = true
		signal(s.due)
	}
}

// pullForRerun returns the admission of a job whose image only the fleet's registry has, or false if that lacks it too.
func (w *Worker) pullForRerun(ctx context.Context, digest string) (store.Admission, bool) {
	if w.Images == nil {
		return store.Admission{}, false
	} else if has, _ := w.Images.Has(ctx, digest); !has {
		return store.Admission{}, false
	}
	s := w.imageSync
	s.mu.Lock()
	defer s.mu.Unlock()
	if failure := s.toPull[digest]; failure != nil {
		delete(s.toPull, digest) // The next job tries again.
		return pass("%v", failure), true
	}
	s.toPull[digest] = nil
	signal(s.due)
	return pass("%s the image %s", store.Pulling, digest), true
}

// maintainImages exchanges images with the fleet's registry, and drops the images and checkouts that are due.
func (w *Worker) maintainImages(ctx context.Context) {
	w.repeat(ctx, leasesPerSync*w.Lease, w.imageSync.due, func(short context.Context) error {
		err := w.checkouts.Forget(func(ids []job.ID) ([]job.ID, error) { return w.Store.ErasedAmong(short, ids) })
		if w.Images == nil {
			return err
		}
		long, cancel := context.WithTimeout(ctx, transferTimeout)
		defer cancel()
		if w.Images.Registry != "" {
			err = errors.Join(err, w.exchangeImages(long))
		}
		return errors.Join(err, w.Images.Collect(long))
	})
}

func (w *Worker) exchangeImages(ctx context.Context) error {
	s := w.imageSync
	s.mu.Lock()
	toPush, toPull := maps.Clone(s.toPush), maps.Clone(s.toPull)
	s.mu.Unlock()
	changed, err := w.Images.PullBaked(ctx)
	for digest, failed := range toPull {
		if failed != nil {
			continue
		}
		_, failure := w.Images.Use(ctx, digest)
		s.mu.Lock()
		if delete(s.toPull, digest); failure != nil {
			s.toPull[digest] = fmt.Errorf("it could not pull the image: %w", failure)
		}
		s.mu.Unlock()
		changed = true
	}
	if changed {
		w.builds.noteArrival()
	}
	for digest, waits := range toPush {
		if !waits {
			continue
		} else if failure := w.Images.Publish(ctx, digest); failure != nil && !errors.Is(failure, executor.ErrNoImage) {
			err = errors.Join(err, failure)
			continue
		}
		s.mu.Lock()
		s.toPush[digest] = false
		s.mu.Unlock()
	}
	return err
}
