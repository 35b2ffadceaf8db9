package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
)

// ProgressMark is an opaque value that changes whenever a job starts, reports or loses its worker.
type ProgressMark string

// ProgressMarks reads the marks of many jobs in one query, so that polling them for changes is cheap.
// A job that has ended has no mark. After an error the map holds the marks that were read before it.
func (s *Store) ProgressMarks(ctx context.Context, ids []job.ID) (map[job.ID]ProgressMark, error) {
	var (
		id    job.ID
		mark  ProgressMark
		marks = make(map[job.ID]ProgressMark, len(ids))
	)
	rows, _ := s.pool.Query(ctx, "SELECT job_id, concat_ws(' ', attempt, reports, worker) FROM sandtrail.live WHERE job_id = ANY ($1)", ids)
	_, err := pgx.ForEachRow(rows, []any{&id, &mark}, func() error {
		marks[id] = mark
		return nil
	})
	return marks, err
}

// LatestAttempt returns the number of a job's most recent attempt, or 1 if none has started.
func (s *Store) LatestAttempt(ctx context.Context, id job.ID) (attempt int, err error) {
	err = s.pool.QueryRow(ctx, "SELECT coalesce(max(attempt), 1) FROM sandtrail.executions WHERE job_id = $1", id).Scan(&attempt)
	return attempt, err
}

// LastSeq returns the sequence number of a job's latest stored event, or 0.
func (s *Store) LastSeq(ctx context.Context, id job.ID) (seq int64, err error) {
	err = s.pool.QueryRow(ctx, "SELECT coalesce(max(seq), 0) FROM sandtrail.chunks WHERE job_id = $1", id).Scan(&seq)
	return seq, err
}
