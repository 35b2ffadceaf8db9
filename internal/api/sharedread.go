package api

import (
	"context"

	"golang.org/x/sync/singleflight"
)

// sharedRead runs read once for all concurrent callers with the same key. A caller whose context ends returns early,
// without cancelling the read for the others.
func sharedRead[T any](ctx context.Context, flights *singleflight.Group, key string, read func(context.Context) (T, error)) (value T, err error) {
	select {
	case <-ctx.Done():
		return value, context.Cause(ctx)
	case shared := <-flights.DoChan(key, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), idleTimeout)
		defer cancel()
		return read(ctx)
	}):
		value, _ = shared.Val.(T)
		return value, shared.Err
	}
}
