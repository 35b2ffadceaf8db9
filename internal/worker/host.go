package worker

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/job"
)

const (
	// offerAge bounds how many offers gather for classes that are no longer asked for.
	offerAge     = 10 * time.Minute
	hostInterval = 10 * time.Second
)

// images remembers what each image's name stands for, which keeps the engine off a job's path.
type images struct {
	backend executor.Backend
	mu      sync.Mutex
	// digests has "" for an image that is missing or could not be looked up.
	digests map[string]string
}

func newImages(backend executor.Backend) *images {
	return &images{backend: backend, digests: map[string]string{}}
}

func (i *images) resolve(ctx context.Context, name string) (string, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	var err error
	if i.digests[name] == "" {
		i.digests[name], err = i.backend.Resolve(ctx, name)
	}
	return i.digests[name], err
}

// refresh reports whether any image has come, gone or been rebuilt.
func (i *images) refresh(ctx context.Context) (changed bool, err error) {
	i.mu.Lock()
	known := maps.Clone(i.digests)
	i.mu.Unlock()
	for name, old := range known {
		digest, err := i.backend.Resolve(ctx, name)
		if err != nil && !errors.Is(err, executor.ErrNoImage) {
			return changed, err
		}
		if digest != old {
			i.mu.Lock()
			i.digests[name], changed = digest, true
			i.mu.Unlock()
		}
	}
	return changed, nil
}

// tendHost follows the engine's health and images, and removes what dead workers left.
func (w *Worker) tendHost(ctx context.Context) {
	var last time.Time
	w.every(ctx, time.Second, nil, func(ctx context.Context) error {
		if paused := w.desk.pauseReason() == enginePause; paused {
			if err := w.Backend.Check(ctx); err != nil {
				return err
			}
			w.Logger.Info("the backend answers again")
			w.desk.resume(enginePause)
		} else if time.Since(last) < min(hostInterval, w.Lease) {
			return nil
		}
		last = time.Now()
		if err := w.refreshImages(ctx); err != nil {
			w.hostFault(ctx, "")
			return err
		}
		return w.Backend.Sweep(ctx, w.Store.Workers)
	})
}

const enginePause = "its backend does not answer"

// hostFault reports whether a failure is explained by the backend being down or the image being gone.
// In either case the worker stops taking the jobs that would fail the same way.
func (w *Worker) hostFault(ctx context.Context, digest string) bool {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := w.Backend.Check(ctx); err != nil {
		w.Logger.Warn("taking no jobs until the backend answers", "error", err)
		w.desk.setPause(enginePause)
		w.executor.KeepWarm()
		return true
	}
	if _, err := w.Backend.Resolve(ctx, digest); digest != "" && errors.Is(err, executor.ErrNoImage) {
		return errors.Join(w.refreshImages(ctx), w.Store.WithdrawOffers(ctx, w.ID, 0)) == nil
	}
	return false
}

func (w *Worker) refreshImages(ctx context.Context) error {
	changed, err := w.images.refresh(ctx)
	age := offerAge
	if changed {
		age = 0
	}
	if err := errors.Join(err, w.Store.WithdrawOffers(ctx, w.ID, age)); err != nil {
		return err
	}
	var plans []executor.Plan
	for _, name := range w.Warm {
		rt, defined := w.Policy.Runtimes[name]
		if !defined {
			continue
		}
		if digest, err := w.images.resolve(ctx, rt.Image); err == nil {
			limits, _ := w.Policy.limits(job.Limits{}, rt.Limits)
			plans = append(plans, executor.Plan{Runtime: rt, ImageDigest: digest, Limits: limits})
		}
	}
	w.executor.KeepWarm(plans...)
	return nil
}
