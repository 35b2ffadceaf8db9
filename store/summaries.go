package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
)

// JobSummary is the few fields of a job that a list shows.
type JobSummary struct {
	ID          job.ID            `json:"id"`
	Key         string            `json:"key,omitempty"`
	Batch       *job.ID           `json:"batch,omitempty"`
	Runtime     string            `json:"runtime,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Status      job.Status        `json:"status"`
	Verdict     job.Verdict       `json:"verdict,omitempty"`
	ExitCode    *int              `json:"exit_code,omitempty"`
	SubmittedAt time.Time         `json:"submitted_at"`
	FinishedAt  *time.Time        `json:"finished_at,omitempty"`
}

// JobSummaries describes jobs in the order of ids, and leaves out those that do not exist. It does not check
// whose jobs they are.
func (s *Store) JobSummaries(ctx context.Context, ids []job.ID) ([]JobSummary, error) {
	rows, _ := s.pool.Query(ctx, `
		SELECT job_id, coalesce(key, ''), batch, coalesce(runtime, ''), labels, status, coalesce(verdict, ''), exit_code,
			submitted_at AT TIME ZONE 'UTC', finished_at AT TIME ZONE 'UTC'
		FROM unnest($1::uuid[]) WITH ORDINALITY AS m(id, place), LATERAL (SELECT * FROM audit.jobs WHERE job_id = m.id LIMIT 1) AS j ORDER BY place`, ids)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[JobSummary])
}
