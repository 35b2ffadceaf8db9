package docker

import (
	"context"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"
)

// Probe is Check over a new connection. An engine that is shutting down still answers on old ones,
// while it kills the boxes and fails to make new ones.
func (b *Backend) Probe(ctx context.Context) error {
	fresh, err := New(b.options)
	if err != nil {
		return err
	}
	defer fresh.engine.Close()
	if err := fresh.Check(ctx); err != nil {
		return err
	}
	b.configuration.Store(fresh.configuration.Load()) // It may have been restarted with another.
	return nil
}

// AwaitOutage returns when the engine goes away, or ctx ends. Under systemd a restart shows in no other
// way, since calls just wait for the new engine.
func (b *Backend) AwaitOutage(ctx context.Context) {
	messages, ended := b.engine.Events(ctx, events.ListOptions{Filters: filters.NewArgs(filters.Arg("type", string(events.DaemonEventType)))})
	for {
		select {
		case <-messages:
		case <-ended: //nolint:errcheck // Whatever ended it, the engine is gone.
			return
		}
	}
}
