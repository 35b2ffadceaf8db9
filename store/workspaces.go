package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
)

// ErrNoWorkspace says that the tenant has no workspace of that name.
var ErrNoWorkspace = errors.New("no such workspace")

// Workspaces lists a tenant's workspaces by name.
func (s *Store) Workspaces(ctx context.Context, tenant string) ([]job.Workspace, error) {
	rows, _ := s.pool.Query(ctx, `
		SELECT name, state, host, needs->>'runtime', image_digest, limits - '{wall,cpu,setup,output}'::text[],
			opened_at AT TIME ZONE 'UTC', used_at AT TIME ZONE 'UTC'
		FROM sandtrail.workspaces WHERE tenant = $1 AND name IS NOT NULL ORDER BY name`, tenant)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[job.Workspace])
}

// CloseWorkspace frees a workspace's name, and returns the jobs in it that it cancelled.
func (s *Store) CloseWorkspace(ctx context.Context, by Origin, name string) ([]Change, error) {
	changes, err := s.changes(ctx, "SELECT * FROM sandtrail.close_workspace($1, $2, $3)", by.Tenant, name, by.Actor)
	switch {
	case err != nil:
		return nil, fmt.Errorf("close the workspace %s: %w", name, err)
	case len(changes) == 0:
		return nil, fmt.Errorf("%w: %s", ErrNoWorkspace, name)
	}
	return changes[1:], nil
}

// TendWorkspaces tells which workspaces a worker holds and which of them it has destroyed. It expires those
// that have been idle too long, and returns the ones that the worker should keep.
func (s *Store) TendWorkspaces(ctx context.Context, w Worker, held, dead []job.ID, idle time.Duration) ([]job.ID, error) {
	rows, _ := s.pool.Query(ctx, "SELECT * FROM sandtrail.tend_workspaces($1, $2, coalesce($3, '{}'::uuid[]), coalesce($4, '{}'::uuid[]), $5)",
		w.ID, w.Host, held, dead, idle)
	return pgx.CollectRows(rows, pgx.RowTo[job.ID])
}
