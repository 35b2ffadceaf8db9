package worker

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/executor"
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
