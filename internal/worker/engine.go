package worker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sandtrail/sandtrail/executor"
)

// outageWindow is how long after an outage of the engine a box's failure is still blamed on it.
const outageWindow = 30 * time.Second

// engine is a Backend whose boxes are made by a server that can restart.
type engine interface {
	// Probe is Check that also fails while the server is shutting down.
	Probe(ctx context.Context) error
	// AwaitOutage returns when the server goes away, or ctx ends.
	AwaitOutage(ctx context.Context)
}

// watchEngine records the engine's outages, since a short one may be over before a failed box is looked into.
func (w *Worker) watchEngine(ctx context.Context, b *backend) {
	server, ok := b.Backend.(engine)
	for ok && ctx.Err() == nil {
		began := time.Now()
		server.AwaitOutage(ctx)
		// A watch that fails at once saw no outage. Counting it would blame the host for every box that fails.
		if time.Since(began) > time.Second {
			w.lastOutage.Store(new(time.Now()))
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}

// isHostFault reports whether a failure is explained by the backend being down or the image being gone.
// In either case the worker stops taking the jobs that would fail the same way.
func (w *Worker) isHostFault(ctx context.Context, b *backend, digest string) bool {
	lastLease, down := w.lease.deadline(), w.backendDown(ctx)
	if outage := w.lastOutage.Load(); down || (outage != nil && time.Since(*outage) < outageWindow) {
		// A box can outlive its engine. Then only its lease says when the program is dead and the slot free.
		time.Sleep(time.Until(lastLease))
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if _, err := b.Resolve(ctx, digest); errors.Is(err, executor.ErrNoImage) {
		return errors.Join(w.refreshImages(ctx), w.Store.WithdrawOffers(ctx, w.ID, 0)) == nil
	}
	return false
}

// backendDown pauses the worker if one of its backends does not answer.
func (w *Worker) backendDown(ctx context.Context) bool {
	err := w.probe(context.WithoutCancel(ctx))
	if err != nil {
		w.Logger.Warn("taking no jobs until the backend answers", "error", err)
		w.pause.set(enginePause)
		for _, b := range w.backends {
			b.executor.KeepWarm()
		}
	}
	return err != nil
}

func (w *Worker) probe(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout/2)
	defer cancel()
	for _, b := range w.backends {
		check := b.Check
		if server, ok := b.Backend.(engine); ok {
			check = server.Probe
		}
		err = cmp.Or(err, check(ctx))
	}
	return err
}
