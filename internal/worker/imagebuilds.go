package worker

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

const (
	// buildRetry is how long a failed build is not tried again.
	buildRetry = time.Minute
	// buildTimeout bounds a build and those of the images that it is based on.
	buildTimeout = time.Hour
)

// ImageBuilder builds the images of runtimes.
type ImageBuilder interface {
	// NeedsBuild reports whether the image has a recipe, and the host lacks its current build.
	NeedsBuild(ctx context.Context, image string) (bool, error)
	Build(ctx context.Context, image string) error
}

// imageBuilds builds each image when a job first needs it, one at a time.
type imageBuilds struct {
	builder ImageBuilder
	logger  *slog.Logger
	due     chan struct{}

	mu sync.Mutex
	// queue has the image that is being built, and then those that wait.
	queue  []string
	states map[string]buildState
	// endedAt is when the latest build ended.
	endedAt time.Time
}

// buildState is zero for an image that is current.
type buildState struct {
	queued  bool
	failure error
	retryAt time.Time
}

func newImageBuilds(builder ImageBuilder, logger *slog.Logger) *imageBuilds {
	return &imageBuilds{builder: builder, logger: logger, due: make(chan struct{}, 1), states: map[string]buildState{}}
}

// request queues a build if the image needs one, and returns why a job must wait for it, if it must. An image that is
// only outdated serves on after its build has failed.
func (b *imageBuilds) request(ctx context.Context, image string, missing bool) error {
	if b.builder == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	state, checked := b.states[image]
	switch {
	case state.queued:
	case checked && !missing:
		return nil
	case time.Now().Before(state.retryAt):
		return fmt.Errorf("it could not build the image %s: %w", image, state.failure)
	default:
		needed, err := b.builder.NeedsBuild(ctx, image)
		if err != nil {
			return err
		} else if b.states[image] = (buildState{queued: needed}); !needed {
			return nil
		}
		b.queue = append(b.queue, image)
		signal(b.due)
	}
	return fmt.Errorf("it is building the image %s, which takes a few minutes the first time", image)
}

// await has a missing image built, and reports whether a build has ended.
func (b *imageBuilds) await(ctx context.Context, image string) (built bool) {
	for _ = b.request(ctx, image, true); ctx.Err() == nil; built = true { // The state says whether there is anything to wait for.
		b.mu.Lock()
		queued := b.states[image].queued
		if b.mu.Unlock(); !queued {
			break
		}
		time.Sleep(buildPoll)
	}
	return built
}

// run builds the queued images until ctx ends, and calls built after each.
func (b *imageBuilds) run(ctx context.Context, built func()) {
	for {
		b.mu.Lock()
		queue := b.queue
		b.mu.Unlock()
		if ctx.Err() == nil && len(queue) > 0 {
			b.build(ctx, queue[0])
			built()
			continue
		}
		select {
		case <-b.due:
		case <-ctx.Done():
			return
		}
	}
}

func (b *imageBuilds) build(ctx context.Context, image string) {
	ctx, cancel := context.WithTimeout(ctx, buildTimeout)
	defer cancel()
	b.logger.Info("building an image that a job needs", "image", image)
	var state buildState
	if state.failure = b.builder.Build(ctx, image); state.failure != nil {
		state.retryAt = time.Now().Add(buildRetry)
		b.logger.Warn("the image was not built", "image", image, "error", state.failure)
	} else {
		b.logger.Info("the image is built", "image", image)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queue, b.states[image], b.endedAt = b.queue[1:], state, time.Now()
}

// noteArrival is for an image that has come in another way than by a build.
func (b *imageBuilds) noteArrival() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.endedAt = time.Now()
}

// admissionAge is the age from which admissions may be out of date because of a build. One that was decided just
// before a build ended can be stored just after, so for a while none is kept.
func (b *imageBuilds) admissionAge() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch since := time.Since(b.endedAt); {
	case since < 2*hostInterval:
		return 0
	case since < admissionMaxAge:
		return buildRetry
	}
	return admissionMaxAge
}
