package worker

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// maintainHost follows the engine's health and images, and removes what dead workers left.
func (w *Worker) maintainHost(ctx context.Context) {
	var last time.Time
	w.repeat(ctx, time.Second, nil, func(ctx context.Context) error {
		if paused := w.pause.get() == enginePause; paused {
			if err := w.probe(ctx); err != nil {
				return err
			}
			w.Logger.Info("the backend answers again")
			w.pause.lift(enginePause)
		} else if time.Since(last) < min(hostInterval, w.Lease) && w.builds.admissionAge() > 0 {
			return nil
		}
		last = time.Now()
		err := w.refreshImages(ctx)
		for _, b := range w.backends {
			if err == nil {
				err = b.Sweep(ctx, w.Store.Workers)
			}
		}
		if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
			w.backendDown(ctx)
		}
		return err
	})
}

// publishVersions tells the fleet the version that each runtime's image names.
func (w *Worker) publishVersions(ctx context.Context) error {
	built, err := w.backends[0].Images(ctx)
	if err != nil {
		return err
	}
	byName := map[string]string{}
	for _, image := range built {
		for _, name := range append(image.Names, image.Digest) {
			byName[strings.TrimSuffix(name, ":latest")] = image.Version
		}
	}
	versions := map[string]string{}
	for name, rt := range w.Policy.Runtimes {
		versions[name] = byName[strings.TrimSuffix(rt.Image, ":latest")]
	}
	return w.Store.PublishRuntimes(ctx, w.ID, versions)
}

func (w *Worker) refreshImages(ctx context.Context) error {
	builtAge := w.builds.admissionAge()
	for _, b := range w.backends {
		if err := b.images.refresh(ctx, func(age time.Duration) error { return w.Store.WithdrawOffers(ctx, w.ID, min(age, builtAge)) }); err != nil {
			return err
		}
		w.keepWarm(ctx, b)
	}
	return nil
}

func (w *Worker) keepWarm(ctx context.Context, b *backend) {
	var plans []executor.Plan
	for i, name := range slices.Concat(w.Warm, w.WarmWorkspaces) {
		rt, defined := w.Policy.Runtimes[name]
		if !defined {
			continue
		}
		if digest, err := b.images.resolve(ctx, rt.Image); err == nil {
			plan, base := executor.Plan{Runtime: rt, ImageDigest: digest, ForWorkspace: i >= len(w.Warm)}, rt.Limits
			if plan.ForWorkspace {
				base = w.Policy.workspaceBase(store.Requirements{Workspace: name}, base)
			}
			plan.Limits, _ = w.Policy.limits(job.Limits{}, base)
			plans = append(plans, plan)
		}
	}
	b.executor.KeepWarm(plans...)
}
