package store

import (
	"context"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

// BatchProgress counts a batch's jobs by status and by verdict.
type BatchProgress struct {
	ID       job.ID              `json:"id"`
	Total    int                 `json:"total"`
	Ended    int                 `json:"ended"`
	Done     bool                `json:"done"`
	Statuses map[job.Status]int  `json:"statuses"`
	Verdicts map[job.Verdict]int `json:"verdicts,omitempty"`
}

// BatchJobs lists a batch's jobs in the order of submission, including the earlier jobs that it reused through
// their idempotency keys. The list is empty if the batch does not exist, or if tenant is set and does not own it.
func (s *Store) BatchJobs(ctx context.Context, tenant string, batch job.ID) (ids []job.ID, err error) {
	err = s.pool.QueryRow(ctx, "SELECT sandtrail.batch_jobs($1, $2)", tenant, batch).Scan(&ids)
	return ids, err
}

// BatchProgress counts the jobs that BatchJobs lists, so Total is 0 for a batch that does not exist.
func (s *Store) BatchProgress(ctx context.Context, tenant string, batch job.ID) (BatchProgress, error) {
	p := BatchProgress{ID: batch}
	err := s.pool.QueryRow(ctx, `
		WITH counts AS (
			SELECT status, verdict, count(*) AS jobs FROM unnest(sandtrail.batch_jobs($1, $2)) AS m(id),
				LATERAL (SELECT status, verdict FROM audit.jobs WHERE job_id = m.id LIMIT 1) AS j GROUP BY 1, 2)
		SELECT (SELECT json_object_agg(status, jobs) FROM (SELECT status, sum(jobs) AS jobs FROM counts GROUP BY 1) AS s),
			(SELECT json_object_agg(verdict, jobs) FROM (SELECT verdict, sum(jobs) AS jobs FROM counts WHERE verdict <> '' GROUP BY 1) AS v)`,
		tenant, batch).Scan(&p.Statuses, &p.Verdicts)
	for status, count := range p.Statuses {
		if p.Total += count; status.Ended() {
			p.Ended += count
		}
	}
	p.Done = p.Ended == p.Total
	return p, err
}

// BatchFinishedAt returns the latest time at which one of a batch's jobs ended. It fails if none has.
func (s *Store) BatchFinishedAt(ctx context.Context, tenant string, batch job.ID) (at time.Time, err error) {
	err = s.pool.QueryRow(ctx, "SELECT max(finished_at) AT TIME ZONE 'UTC' FROM sandtrail.results WHERE job_id = ANY (sandtrail.batch_jobs($1, $2))",
		tenant, batch).Scan(&at)
	return at, err
}
