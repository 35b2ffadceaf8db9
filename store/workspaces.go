package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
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

// WorkspaceJobs lists up to 10,000 of the jobs that are queued or running in a workspace, oldest first.
func (s *Store) WorkspaceJobs(ctx context.Context, tenant, name string) ([]job.WorkspaceJob, error) {
	var exists bool
	err := s.pool.QueryRow(ctx, `SELECT EXISTS (SELECT FROM sandtrail.workspaces WHERE tenant = $1 AND name = $2)`, tenant, name).Scan(&exists)
	if err != nil || !exists {
		return nil, cmp.Or(err, fmt.Errorf("%w: %s", ErrNoWorkspace, name))
	}
	rows, _ := s.pool.Query(ctx, `
		SELECT l.job_id, CASE WHEN l.worker IS NULL THEN 'queued' ELSE 'running' END, l.needs::jsonb ? 'process', (
			SELECT substring(c.data FOR 100) FROM sandtrail.jobs j JOIN sandtrail.contents c ON (c.tenant, c.sha256) = (j.tenant, j.code_sha256)
			WHERE j.id = l.job_id), coalesce((
			SELECT convert_from(data, 'UTF8')::integer FROM sandtrail.chunks WHERE job_id = l.job_id AND stream = 'pid' AND l.extra_slots < 0
			ORDER BY seq LIMIT 1), 0)
		FROM sandtrail.live l WHERE l.tenant = $1 AND l.workspace = $2 ORDER BY l.job_id LIMIT 10000`, tenant, name)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (j job.WorkspaceJob, err error) {
		var source []byte
		err = row.Scan(&j.ID, &j.Status, &j.Process, &source, &j.PID)
		j.Source = strings.ToValidUTF8(string(source), "\uFFFD")
		return j, err
	})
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

// RouteState says whether a workspace takes direct calls.
type RouteState string

// The states. A job must run in a workspace that is RoutePaused or RouteErased before it does. One that is RouteBusy is
// being opened or paused, and one that is RouteOld is held by a worker of the first release.
const (
	RouteOpen   RouteState = "open"
	RouteBusy   RouteState = "busy"
	RoutePaused RouteState = "paused"
	RouteErased RouteState = "erased"
	RouteOld    RouteState = "old"
)

// Route is how to reach a workspace. All but State is set only for RouteOpen.
type Route struct {
	State           RouteState
	Worker, Holding job.ID
	Certificate     []byte
	Secret          string
}

// Reach puts a direct call on the record, if the workspace takes it, and returns where to send it.
func (s *Store) Reach(ctx context.Context, by Origin, name string, request json.RawMessage) (r Route, err error) {
	var secret *string
	err = s.pool.QueryRow(ctx, "SELECT * FROM sandtrail.reach_workspace($1, $2, $3, $4, nullif($5, ''))", by.Tenant, name, by.Actor, request, by.KeyID).
		Scan(&r.State, nullable{&r.Worker}, nullable{&r.Holding}, &r.Certificate, &secret)
	if r.State == "none" {
		return r, fmt.Errorf("%w: %s", ErrNoWorkspace, name)
	} else if secret != nil {
		r.Secret = *secret
	}
	return r, err
}

// TendWorkspaces tells which workspaces a worker holds and which of them it has destroyed. It expires those
// that have been idle too long, and returns the ones that the worker should keep.
//
// Deprecated: It serves only the workspaces that Claim opens. Use Holdings.
func (s *Store) TendWorkspaces(ctx context.Context, w Worker, held, dead []job.ID, idle time.Duration) ([]job.ID, error) {
	rows, _ := s.pool.Query(ctx, "SELECT * FROM sandtrail.tend_workspaces($1, $2, coalesce($3, '{}'::uuid[]), coalesce($4, '{}'::uuid[]), $5)",
		w.ID, w.Host, held, dead, idle)
	return pgx.CollectRows(rows, pgx.RowTo[job.ID])
}
