package worker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const (
	// admissionMaxAge is how long an admission is kept, so that those for classes no longer asked for do not pile up.
	admissionMaxAge = 10 * time.Minute
	hostInterval    = 10 * time.Second
	// versionsInterval is how often a worker tells the fleet the versions of its runtimes.
	versionsInterval = 30 * time.Second
	// maxMissingChecks bounds the missing images that one refresh looks for, since jobs may name any number.
	maxMissingChecks = 32
)

// images remembers what each image's name stands for, which keeps the engine off a job's path.
type images struct {
	backend executor.Backend
	mu      sync.Mutex
	// digests has "" for an image that is missing or could not be looked up.
	digests map[string]string
	// changes counts the images that have come, gone or been rebuilt, and settled those that the admissions reflect.
	changes, settled int
}

func newImages(backend executor.Backend) *images {
	return &images{backend: backend, digests: map[string]string{}}
}

func (i *images) resolve(ctx context.Context, name string) (string, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if digest := i.digests[name]; digest != "" {
		return digest, nil
	}
	digest, err := i.backend.Resolve(ctx, name)
	i.note(name, digest)
	return digest, err
}

func (i *images) note(name, digest string) {
	if old, known := i.digests[name]; known && old != digest {
		i.changes++
	}
	i.digests[name] = digest
}

// refresh looks every image up again, and calls withdraw with the age from which admissions are out of date.
func (i *images) refresh(ctx context.Context, withdraw func(age time.Duration) error) error {
	i.mu.Lock()
	known := maps.Clone(i.digests)
	i.mu.Unlock()
	missing := 0
	for name, digest := range known { // The order is random, so each missing image has its turn.
		if digest == "" {
			if missing++; missing > maxMissingChecks {
				continue
			}
		}
		digest, err := i.backend.Resolve(ctx, name)
		if err != nil && !errors.Is(err, executor.ErrNoImage) {
			return err
		}
		i.mu.Lock()
		i.note(name, digest)
		i.mu.Unlock()
	}
	i.mu.Lock()
	changes, age := i.changes, admissionMaxAge
	if changes != i.settled {
		age = 0
	}
	i.mu.Unlock()
	if err := withdraw(age); err != nil {
		return err
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.settled = changes
	return nil
}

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
