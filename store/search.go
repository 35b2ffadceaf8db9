package store

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
)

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
