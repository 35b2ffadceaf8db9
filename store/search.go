package store

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
)

// selectJobIDs reads the tables and not audit.jobs, since a view knows no row security and so is closed to confined roles.
const selectJobIDs = `SELECT job_id FROM (
	SELECT j.id AS job_id, j.tenant, j.batch, j.key, j.labels, j.runtime, j.submitted_at,
		CASE WHEN r.job_id IS NOT NULL THEN r.status WHEN l.worker IS NOT NULL THEN 'running' WHEN l.job_id IS NOT NULL THEN 'queued' END AS status
	FROM sandtrail.jobs j LEFT JOIN sandtrail.results r ON r.job_id = j.id LEFT JOIN sandtrail.live l ON l.job_id = j.id) AS jobs WHERE true`

// JobSearch is a job.Filter with what else people search by. A job must match one value of each list that is given.
type JobSearch struct {
	job.Filter
	// Since and Until bound the time of submission. Until is not included.
	Since, Until         time.Time
	Runtimes, Workspaces []string
	// IDEndings are the last hexadecimal digits, in lower case, of a job's id or of its batch's.
	IDEndings []string
	// Newest puts the newest first, so that After leaves the jobs that are older.
	Newest bool
}

// Find returns the ids of the jobs that match, oldest first. If tenant is set, only its jobs match.
func (s *Store) Find(ctx context.Context, tenant string, filter job.Filter) ([]job.ID, error) {
	return s.Search(ctx, tenant, JobSearch{Filter: filter})
}

// FindNewest is Find with the newest first, so that filter.After leaves the jobs that are older.
func (s *Store) FindNewest(ctx context.Context, tenant string, filter job.Filter) ([]job.ID, error) {
	return s.Search(ctx, tenant, JobSearch{Filter: filter, Newest: true})
}

// Search returns the ids of the jobs that match. If tenant is set, only its jobs match.
func (s *Store) Search(ctx context.Context, tenant string, search JobSearch) ([]job.ID, error) {
	past, order := "job_id > @after", "job_id"
	if search.Newest {
		past, order = "job_id < @after", "job_id DESC"
	}
	sql, args := selectJobIDs, pgx.NamedArgs{
		"after": search.After, "tenant": tenant, "ids": search.IDs, "batch": search.Batch, "key": search.Key,
		"labels": search.Labels, "statuses": search.Statuses, "limit": search.Limit,
		"since": search.Since, "until": search.Until, "runtimes": search.Runtimes, "workspaces": search.Workspaces, "endings": search.IDEndings,
	}
	for _, part := range []struct {
		given bool
		sql   string
	}{
		{!search.After.IsZero(), past},
		{tenant != "", "tenant = @tenant"},
		{search.IDs != nil, "job_id = ANY (@ids)"},
		{!search.Batch.IsZero(), "batch = @batch"},
		{search.Key != "", "key = @key"},
		{len(search.Labels) > 0, "labels @> @labels"},
		{len(search.Statuses) > 0, "status = ANY (@statuses)"},
		{!search.Since.IsZero(), "submitted_at >= @since"},
		{!search.Until.IsZero(), "submitted_at < @until"},
		{len(search.Runtimes) > 0, "runtime = ANY (@runtimes)"},
		{len(search.Workspaces) > 0, "job_id IN (SELECT job_id FROM sandtrail.workspace_jobs WHERE name = ANY (@workspaces))"},
		{len(search.IDEndings) > 0, `EXISTS (SELECT FROM unnest(@endings::text[]) AS ending
			WHERE ending IN (right(replace(job_id::text, '-', ''), length(ending)), right(replace(batch::text, '-', ''), length(ending))))`},
	} {
		if part.given {
			sql += " AND " + part.sql
		}
	}
	rows, _ := s.pool.Query(ctx, sql+" ORDER BY "+order+" LIMIT nullif(@limit::bigint, 0)", pgx.QueryExecModeCacheDescribe, args)
	ids, err := pgx.CollectRows(rows, pgx.RowTo[job.ID])
	if err != nil {
		return nil, fmt.Errorf("find jobs: %w", err)
	}
	return ids, nil
}
