package worker

import (
	"context"
	"time"
)

const retentionInterval = 10 * time.Second

// applyRetention carries out the tenants' retention policies. Every worker does so, one at a time. It takes steps for at
// most half of each interval, since each holds up a tenant's submissions.
func (w *Worker) applyRetention(ctx context.Context) {
	w.repeat(ctx, retentionInterval, nil, func(ctx context.Context) error {
		for began := time.Now(); time.Since(began) < retentionInterval/2; {
			if more, err := w.Store.ApplyRetention(ctx); err != nil || !more {
				return err
			}
		}
		return nil
	})
}
