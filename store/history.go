package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// HistoryBucket sums up the whole fleet's work in one interval of time.
type HistoryBucket struct {
	Start     time.Time `json:"start"`
	Ended     int       `json:"ended"`
	Succeeded int       `json:"succeeded"`
	// WaitP50 and WaitP95 are percentiles of the seconds from submission to first start, over the jobs that
	// started in the interval. They are nil if none did.
	WaitP50 *float64 `json:"wait_p50_seconds"`
	WaitP95 *float64 `json:"wait_p95_seconds"`
}

// History returns count buckets of the given width, oldest first. The last one contains the present moment.
func (s *Store) History(ctx context.Context, width time.Duration, count int) ([]HistoryBucket, error) {
	rows, _ := s.pool.Query(ctx, `
		SELECT start AT TIME ZONE 'UTC', r.ended, r.succeeded, w.waits[1], w.waits[2]
		FROM generate_series($2::integer - 1, 0, -1) AS age, LATERAL (SELECT date_bin($1, now(), 'epoch') - age * $1 AS start) AS b, LATERAL (
			SELECT count(*) AS ended, count(*) FILTER (WHERE status = 'succeeded') AS succeeded
			FROM sandtrail.results WHERE finished_at >= start AND finished_at < start + $1) AS r, LATERAL (
			SELECT percentile_cont('{0.5,0.95}'::float8[]) WITHIN GROUP (
				ORDER BY extract(epoch FROM started_at - (SELECT submitted_at FROM sandtrail.jobs WHERE id = job_id))::float8) AS waits
			FROM sandtrail.executions WHERE started_at >= start AND started_at < start + $1 AND attempt = 1) AS w
		ORDER BY start`, width, count)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[HistoryBucket])
}
