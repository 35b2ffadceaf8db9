package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
)

// selectJobIDs reads the tables and not audit.jobs, since a view knows no row security and so is closed to confined roles.
const selectJobIDs = `SELECT job_id FROM (
	SELECT j.id AS job_id, j.tenant, j.batch, j.key, j.labels, j.runtime, j.submitted_at,
		CASE WHEN r.job_id IS NOT NULL THEN r.status WHEN l.worker IS NOT NULL THEN 'running' WHEN l.job_id IS NOT NULL THEN 'queued' END AS status
	FROM sandtrail.jobs j LEFT JOIN sandtrail.results r ON r.job_id = j.id LEFT JOIN sandtrail.live l ON l.job_id = j.id) AS jobs WHERE true`

// Find returns the ids of the jobs that match, oldest first. If tenant is set, only its jobs match.
func (s *Store) Find(ctx context.Context, tenant string, filter job.Filter) ([]job.ID, error) {
	return s.Search(ctx, tenant, JobSearch{Filter: filter})
}

// FindNewest is Find with the newest first, so that filter.After leaves the jobs that are older.
func (s *Store) FindNewest(ctx context.Context, tenant string, filter job.Filter) ([]job.ID, error) {
	return s.Search(ctx, tenant, JobSearch{Filter: filter, Newest: true})
}

// Change names a job whose state has changed, so that those who wait for it can be woken.
type Change struct {
	ID, Batch job.ID
}

// Cancel cancels those of the jobs that have not ended, and returns them.
func (s *Store) Cancel(ctx context.Context, actor string, ids []job.ID) ([]Change, error) {
	var all []Change
	for part := range slices.Chunk(ids, maxPartJobs) {
		const cancel = "SELECT * FROM sandtrail.cancel($1, $2)"
		changes, err := s.changes(ctx, cancel, part, actor)
		// A worker commits several jobs' reports together, in no order.
		for code(err) == deadlock {
			changes, err = s.changes(ctx, cancel, part, actor)
		}
		if all = append(all, changes...); err != nil {
			return all, fmt.Errorf("cancel: %w", err)
		}
	}
	return all, nil
}

func (s *Store) changes(ctx context.Context, sql string, args ...any) ([]Change, error) {
	rows, _ := s.pool.Query(ctx, sql, args...)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (c Change, err error) {
		err = row.Scan(nullable{&c.ID}, nullable{&c.Batch})
		return c, err
	})
}
