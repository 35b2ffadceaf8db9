package erasure

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/internal/audit"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// Purge deletes the jobs that ended before a time, and reports each job's outcome to each. If tenant is set, only its
// jobs are purged.
func Purge(ctx context.Context, db *store.Store, before time.Time, tenant string, by audit.Attribution, dryRun bool, each func(Removal) error) error {
	for after := (job.ID{}); ; {
		rows, _ := db.DB().Query(ctx, `
			SELECT job_id, tenant, rerun_of, CASE WHEN held THEN 'held' ELSE 'purged' END FROM audit.jobs
			WHERE job_id > $1 AND finished_at < $2 AND $3 IN ('', tenant) ORDER BY job_id LIMIT $4`, after, before, tenant, jobsPerTransaction)
		page, err := pgx.CollectRows(rows, scanRemoval)
		if err != nil || len(page) == 0 {
			return err
		}
		if after = page[len(page)-1].Job; !dryRun {
			page, err = remove(ctx, db, Purged, page, by)
		}
		for _, r := range page {
			if err := each(r); err != nil {
				return err
			}
		}
		if err != nil {
			return err
		}
	}
}
