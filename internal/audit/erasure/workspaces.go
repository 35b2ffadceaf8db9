package erasure

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// boxTimeout is how long an erasure waits for workers, which look for closed workspaces at each heartbeat.
const boxTimeout = 15 * time.Second

// matchWorkspaces returns the workspaces that are erased whole: those whose first job matches, and those that have the
// filter's labels and name themselves, since their first job may be gone. A job's id never stands for its workspace.
func matchWorkspaces(ctx context.Context, db *store.Store, f query.Filter) ([]job.ID, error) {
	if f.IDs != nil {
		return nil, nil
	}
	sql := "SELECT workspace FROM sandtrail.workspace_origins WHERE job_id IN (SELECT job_id FROM audit.jobs WHERE " + f.Where() + ")"
	own := query.Filter{Tenant: f.Tenant, Labels: f.Labels, Any: map[query.Field][]string{query.ByWorkspace: f.Any[query.ByWorkspace]}}
	if own.Where() == f.Where() {
		sql += " UNION SELECT id FROM (SELECT workspace AS id, tenant, name AS workspace, labels FROM sandtrail.workspace_files) AS w WHERE " + own.Where()
	}
	rows, _ := db.DB().Query(ctx, sql, f.Args())
	return pgx.CollectRows(rows, pgx.RowTo[job.ID])
}

// workspaceState is a workspace that an erasure concerns.
type workspaceState struct {
	ID job.ID
	Workspace
	// OtherJobs counts its jobs that are not being erased.
	OtherJobs int
	// Fork says that it is concerned only as a fork.
	Fork bool
}

func (w workspaceState) hasFiles() bool { return w.Open || len(w.Snapshots) > 0 }

// findWorkspaces returns the given workspaces, those in which the going jobs ran, and the forks of all these.
func findWorkspaces(ctx context.Context, db *store.Store, given, going []job.ID) ([]workspaceState, error) {
	rows, _ := db.DB().Query(ctx, `
		WITH RECURSIVE going AS MATERIALIZED (SELECT unnest($2::uuid[]) AS job_id),
		touched(id) AS (SELECT unnest($1::uuid[]) UNION SELECT workspace FROM sandtrail.workspace_members JOIN going USING (job_id)),
		family(id) AS (SELECT id FROM touched UNION SELECT o.workspace FROM sandtrail.workspace_origins o JOIN family ON o.parent = family.id)
		SELECT id, o.tenant, coalesce(files.name, jobs.name, ''), coalesce(files.open, false), coalesce(files.snapshots, '{}'), jobs.others,
			id NOT IN (SELECT id FROM touched)
		FROM family JOIN sandtrail.workspace_origins o ON o.workspace = id,
			LATERAL (SELECT max(name) AS name, bool_or(snapshot IS NULL) AS open, array_remove(array_agg(snapshot ORDER BY snapshot), NULL) AS snapshots
				FROM sandtrail.workspace_files WHERE workspace = family.id) AS files,
			LATERAL (SELECT max(name) AS name, count(*) FILTER (WHERE job_id NOT IN (SELECT job_id FROM going)) AS others
				FROM sandtrail.workspace_members WHERE workspace = family.id) AS jobs
		ORDER BY 2, 3, 1`, pgx.QueryExecModeCacheDescribe, given, going)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[workspaceState])
}

// eraseWorkspaces deletes those that have no job left, and returns the state of all afterwards.
func eraseWorkspaces(ctx context.Context, db *store.Store, planned []workspaceState, r Request) ([]workspaceState, error) {
	var touched []job.ID
	for _, w := range planned {
		if w.Fork {
			continue
		}
		if _, err := db.DB().Exec(ctx, "SELECT sandtrail.erase_workspace($1, $2, $3, $4)", w.Tenant, w.ID, r.By.Actor, r.By.Reason); err != nil {
			return nil, fmt.Errorf("erase the workspace %s: %w", w.Name, err)
		}
		touched = append(touched, w.ID)
	}
	return findWorkspaces(ctx, db, touched, nil)
}

// predictWorkspaces is eraseWorkspaces for a dry run.
func predictWorkspaces(planned []workspaceState) (after []workspaceState) {
	for _, w := range planned {
		if !w.Fork && w.OtherJobs == 0 {
			w.Open, w.Snapshots = false, nil
		}
		after = append(after, w)
	}
	return after
}

// addWorkspaces reports the workspaces that lost their files, and those that stay. It returns the former.
func (r *Report) addWorkspaces(before, after []workspaceState) (erased []workspaceState) {
	hasFiles := map[job.ID]bool{}
	for _, w := range after {
		remnant := Remnant{Tenant: w.Tenant, Workspace: w.Name, Snapshots: w.Snapshots}
		switch hasFiles[w.ID] = w.hasFiles(); {
		case w.Fork && (w.hasFiles() || w.OtherJobs > 0):
			remnant.Kind, remnant.Reason = Fork, fmt.Sprintf("the workspace %s is a fork, which began with a copy of the files", w.Name)
		case w.hasFiles():
			remnant.Kind, remnant.Reason = KeptWorkspace, fmt.Sprintf("the workspace %s keeps its files, since not all of its jobs are erased", w.Name)
		default:
			continue
		}
		r.Remnants = append(r.Remnants, remnant)
	}
	for _, w := range before {
		if !w.Fork && w.hasFiles() && !hasFiles[w.ID] {
			erased, r.Workspaces = append(erased, w), append(r.Workspaces, w.Workspace)
		}
	}
	return erased
}

// awaitBoxes waits until workers have destroyed the boxes of erased workspaces, and returns those that they have not.
func awaitBoxes(ctx context.Context, db *store.Store, erased []workspaceState) (left []Remnant, err error) {
	deadline := time.Now().Add(boxTimeout)
	for _, w := range erased {
		for ; ; time.Sleep(50 * time.Millisecond) {
			var host string
			if err := db.DB().QueryRow(ctx, "SELECT coalesce(max(host), '') FROM sandtrail.closing_workspaces WHERE workspace = $1", w.ID).Scan(&host); err != nil {
				return left, err
			} else if host == "" {
				break
			} else if time.Now().After(deadline) {
				left = append(left, Remnant{Kind: Box, Tenant: w.Tenant, Workspace: w.Name,
					Reason: fmt.Sprintf("the worker on %s has not yet destroyed the box of the workspace %s", host, w.Name)})
				break
			}
		}
	}
	return left, nil
}
