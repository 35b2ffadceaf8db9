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
	SELECT j.id AS job_id, j.tenant, j.batch, j.key, j.labels,
		CASE WHEN r.job_id IS NOT NULL THEN r.status WHEN l.worker IS NOT NULL THEN 'running' WHEN l.job_id IS NOT NULL THEN 'queued' END AS status
	FROM sandtrail.jobs j LEFT JOIN sandtrail.results r ON r.job_id = j.id LEFT JOIN sandtrail.live l ON l.job_id = j.id) AS jobs WHERE true`

// Find returns the ids of the jobs that match, oldest first. If tenant is set, only its jobs match.
func (s *Store) Find(ctx context.Context, tenant string, filter job.Filter) ([]job.ID, error) {
	return s.find(ctx, tenant, filter, "job_id > @after", "job_id")
}

// FindNewest is Find with the newest first, so that filter.After leaves the jobs that are older.
func (s *Store) FindNewest(ctx context.Context, tenant string, filter job.Filter) ([]job.ID, error) {
	return s.find(ctx, tenant, filter, "job_id < @after", "job_id DESC")
}

func (s *Store) find(ctx context.Context, tenant string, filter job.Filter, past, order string) ([]job.ID, error) {
	sql, args := selectJobIDs, pgx.NamedArgs{
		"after": filter.After, "tenant": tenant, "ids": filter.IDs, "batch": filter.Batch, "key": filter.Key,
		"labels": filter.Labels, "statuses": filter.Statuses, "limit": filter.Limit,
	}
	for _, part := range []struct {
		given bool
		sql   string
	}{
		{!filter.After.IsZero(), past},
		{tenant != "", "tenant = @tenant"},
		{filter.IDs != nil, "job_id = ANY (@ids)"},
		{!filter.Batch.IsZero(), "batch = @batch"},
		{filter.Key != "", "key = @key"},
		{len(filter.Labels) > 0, "labels @> @labels"},
		{len(filter.Statuses) > 0, "status = ANY (@statuses)"},
	} {
		if part.given {
			sql += " AND " + part.sql
		}
	}
	rows, _ := s.pool.Query(ctx, sql+" ORDER BY "+order+" LIMIT nullif(@limit::bigint, 0)", pgx.QueryExecModeDescribeExec, args)
	ids, err := pgx.CollectRows(rows, pgx.RowTo[job.ID])
	if err != nil {
		return nil, fmt.Errorf("find jobs: %w", err)
	}
	return ids, nil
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
