package erasure

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/internal/audit"
	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// Hold places or releases a hold on the jobs that match now. It returns how many matched, and the ids of those whose
// state changed.
func Hold(ctx context.Context, db *store.Store, f query.Filter, held bool, by audit.Attribution) (matched int, changed []job.ID, err error) {
	if err := checkFilter(ctx, db, f); err != nil {
		return 0, nil, err
	}
	rows, _ := db.DB().Query(ctx, "SELECT job_id FROM audit.jobs WHERE "+f.Where()+" ORDER BY job_id", f.Args())
	ids, err := pgx.CollectRows(rows, pgx.RowTo[job.ID])
	if err != nil {
		return 0, nil, err
	}
	for part := range slices.Chunk(ids, jobsPerTransaction) {
		rows, _ := db.DB().Query(ctx, "SELECT * FROM sandtrail.hold($1, $2, $3, $4)", part, held, by.Actor, by.Reason)
		some, err := pgx.CollectRows(rows, pgx.RowTo[job.ID])
		if err != nil {
			return len(ids), changed, err
		}
		changed = append(changed, some...)
	}
	return len(ids), changed, nil
}
