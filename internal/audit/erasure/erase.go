// Package erasure removes data from the audit record. Erasing a job deletes what its caller and program supplied,
// purging deletes the job itself, and a hold protects a job from both.
package erasure

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/internal/audit"
	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// Request says what to erase. If its Filter has a Tenant, nothing of another tenant's is erased or named.
type Request struct {
	Filter query.Filter
	By     audit.Attribution
	// ContentOnly keeps who submitted and read each job, and its connections.
	ContentOnly bool
	DryRun      bool
}

// Erase erases the jobs that match, all jobs and files of the workspaces that match, and all reruns of those jobs. After
// an error, the report has what had been done until then.
func Erase(ctx context.Context, db *store.Store, r Request) (Report, error) {
	report := Report{Jobs: []Removal{}, Workspaces: []Workspace{}, Remnants: []Remnant{}}
	p, err := makePlan(ctx, db, r)
	if err != nil {
		return report, err
	}
	report.Remnants = append(report.Remnants, p.remnants...)
	if r.DryRun {
		report.Jobs = append(report.Jobs, p.jobs...)
		report.addWorkspaces(p.workspaces, predictWorkspaces(p.workspaces))
		return report, nil
	}
	for part := range slices.Chunk(p.jobs, jobsPerTransaction) {
		removed, err := remove(ctx, db, r.outcome(), part, r.By)
		if report.Jobs = append(report.Jobs, removed...); err != nil {
			return report, err
		}
	}
	after, err := eraseWorkspaces(ctx, db, p.workspaces, r)
	if err != nil {
		return report, err
	}
	boxes, err := awaitBoxes(ctx, db, report.addWorkspaces(p.workspaces, after))
	if report.Remnants = append(report.Remnants, boxes...); err != nil {
		return report, err
	}
	if err := db.DeleteObjects(ctx); err != nil {
		report.Remnants = append(report.Remnants, Remnant{Kind: BlobStore,
			Reason: fmt.Sprintf("some removed content is still in the blob store, until a worker or a second run deletes it: %v", err)})
	}
	return report, nil
}

func (r Request) outcome() Outcome {
	if r.ContentOnly {
		return ContentErased
	}
	return Erased
}

// plan is what an erasure concerns. It is read first, since erased jobs lose their labels and their workspaces.
type plan struct {
	jobs       []Removal
	workspaces []workspaceState
	// remnants are those that are known beforehand.
	remnants []Remnant
}

func makePlan(ctx context.Context, db *store.Store, r Request) (p plan, err error) {
	if err := checkFilter(ctx, db, r.Filter); err != nil {
		return p, err
	}
	matching, err := matchWorkspaces(ctx, db, r.Filter)
	if err != nil {
		return p, err
	}
	if p.jobs, err = findJobs(ctx, db, r, matching); err != nil {
		return p, err
	} else if err := findSharedFiles(ctx, db, p.jobs); err != nil {
		return p, err
	}
	var going []job.ID
	for _, j := range p.jobs {
		if j.Outcome == r.outcome() {
			going = append(going, j.Job)
		}
	}
	if p.workspaces, err = findWorkspaces(ctx, db, matching, going); err != nil {
		return p, err
	} else if p.remnants, err = findSimilarityJobs(ctx, db, going); err != nil {
		return p, err
	}
	calls, err := findCalls(ctx, db, r.Filter, going)
	p.remnants = append(p.remnants, calls...)
	return p, err
}

// findJobs returns the jobs that match or are in one of the workspaces, and their reruns, with the likely outcomes.
func findJobs(ctx context.Context, db *store.Store, r Request, workspaces []job.ID) ([]Removal, error) {
	selectMatching, inAnyTenant := "SELECT job_id FROM audit.jobs WHERE "+r.Filter.Where(), r.Filter
	// A job named by its id may have been purged, and still have reruns.
	if inAnyTenant.Tenant = ""; inAnyTenant.OnlyIDs() {
		selectMatching = "SELECT unnest(@ids::uuid[])"
	}
	args := r.Filter.Args()
	args["workspaces"], args["content_only"], args["outcome"] = workspaces, r.ContentOnly, r.outcome()
	rows, _ := db.DB().Query(ctx, `
		WITH RECURSIVE chosen(id) AS (`+selectMatching+`
			UNION SELECT job_id FROM sandtrail.workspace_members WHERE workspace = ANY (@workspaces)
			UNION SELECT j.job_id FROM audit.jobs j JOIN chosen ON j.rerun_of = chosen.id)
		SELECT job_id, tenant, rerun_of, CASE WHEN erased_at IS NOT NULL AND (@content_only OR database_role IS NULL) THEN 'already_erased'
			WHEN held THEN 'held' WHEN finished_at IS NULL THEN 'unfinished' ELSE @outcome END
		FROM audit.jobs JOIN chosen ON id = job_id WHERE @tenant IN ('', tenant) ORDER BY job_id`, args)
	return pgx.CollectRows(rows, scanRemoval)
}

// checkFilter refuses a filter that would match every job, or that names one which its tenant never had.
func checkFilter(ctx context.Context, db *store.Store, f query.Filter) error {
	if f.IDs == nil && len(f.Labels) == 0 && len(f.Any) == 0 {
		return &job.FieldError{Reason: "name the jobs by their ids, or by a label, an actor, a batch or a workspace"}
	} else if f.Any[query.ByWorkspace] != nil && f.Tenant == "" {
		return &job.FieldError{Field: "tenant", Reason: "give it with a workspace, since each tenant has names of its own"}
	}
	var unknown job.ID
	err := db.DB().QueryRow(ctx, `SELECT id FROM unnest($1::uuid[]) AS id WHERE NOT EXISTS (
		SELECT FROM audit.events WHERE job_id = id AND kind = 'submitted' AND $2 IN ('', convert_from(body, 'UTF8')::jsonb->>'tenant')) LIMIT 1`,
		f.IDs, f.Tenant).Scan(&unknown)
	if err == nil {
		return fmt.Errorf("%w: %s", store.ErrNotFound, unknown)
	} else if errors.Is(err, pgx.ErrNoRows) {
		return nil
	}
	return err
}

func findSharedFiles(ctx context.Context, db *store.Store, plan []Removal) error {
	erasing := map[job.ID]*Removal{}
	for i, r := range plan {
		if r.Outcome == Erased || r.Outcome == ContentErased {
			erasing[r.Job] = &plan[i]
		}
	}
	var (
		id   job.ID
		kept SharedFile
	)
	rows, _ := db.DB().Query(ctx, `
		WITH going AS MATERIALIZED (SELECT unnest($1::uuid[]) AS job_id),
		own AS MATERIALIZED (SELECT job_id, role, sha256, tenant FROM going JOIN audit.files USING (job_id) JOIN audit.jobs USING (job_id)),
		others AS (
			SELECT DISTINCT ON (j.tenant, f.sha256) j.tenant, f.sha256, f.job_id FROM audit.files f JOIN audit.jobs j USING (job_id)
			WHERE f.sha256 IN (SELECT sha256 FROM own) AND NOT EXISTS (SELECT FROM going WHERE going.job_id = f.job_id))
		SELECT DISTINCT own.job_id, own.role, others.job_id FROM own JOIN others USING (tenant, sha256) ORDER BY 1, 2, 3`,
		slices.Collect(maps.Keys(erasing)))
	_, err := pgx.ForEachRow(rows, []any{&id, &kept.Role, &kept.By}, func() error {
		erasing[id].Kept = append(erasing[id].Kept, kept)
		return nil
	})
	return err
}
