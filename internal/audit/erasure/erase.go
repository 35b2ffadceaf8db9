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

// Erase erases the jobs that match and all of their reruns. After an error, it returns the jobs that it had already
// processed.
func Erase(ctx context.Context, db *store.Store, f query.Filter, by audit.Attribution, dryRun bool) ([]Removal, error) {
	if err := checkFilter(ctx, db, f); err != nil {
		return nil, err
	}
	// A job named by its id may have been purged, and still have reruns.
	selectMatching := "SELECT job_id FROM audit.jobs WHERE " + f.Where()
	if f.OnlyIDs() {
		selectMatching = "SELECT unnest(@ids::uuid[])"
	}
	rows, _ := db.DB().Query(ctx, `
		WITH RECURSIVE chosen(id) AS (`+selectMatching+` UNION SELECT j.job_id FROM audit.jobs j JOIN chosen ON j.rerun_of = chosen.id)
		SELECT job_id, tenant, rerun_of, CASE WHEN erased_at IS NOT NULL THEN 'already_erased' WHEN held THEN 'held'
			WHEN finished_at IS NULL THEN 'unfinished' ELSE 'erased' END
		FROM audit.jobs JOIN chosen ON id = job_id ORDER BY job_id`, f.Args())
	plan, err := pgx.CollectRows(rows, scanRemoval)
	if err == nil {
		err = findSharedFiles(ctx, db, plan)
	}
	if err != nil {
		return nil, err
	} else if dryRun {
		return plan, nil
	}
	var done []Removal
	for part := range slices.Chunk(plan, jobsPerTransaction) {
		removed, err := remove(ctx, db, Erased, part, by)
		if done = append(done, removed...); err != nil {
			return done, err
		}
	}
	return done, nil
}

// checkFilter refuses a filter that would match every job, or that names one which never existed.
func checkFilter(ctx context.Context, db *store.Store, f query.Filter) error {
	if f.IDs == nil && f.Actor == "" && len(f.Labels) == 0 && f.Batch.IsZero() {
		return errors.New("name the jobs by their ids, or by --label, --actor or --batch")
	}
	var unknown job.ID
	err := db.DB().QueryRow(ctx, "SELECT id FROM unnest($1::uuid[]) AS id WHERE NOT EXISTS (SELECT FROM audit.events WHERE job_id = id) LIMIT 1", f.IDs).Scan(&unknown)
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
		if r.Outcome == Erased {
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
