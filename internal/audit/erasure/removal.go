package erasure

import (
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sandtrail/sandtrail/internal/audit"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// jobsPerTransaction keeps transactions short, because each one blocks the tenant's new submissions.
const jobsPerTransaction = 200

// Outcome says what happened to a job that was to be erased or purged, or in a dry run, what would happen.
type Outcome string

// The outcomes. Held and Unfinished jobs are left as they are.
const (
	Erased        Outcome = "erased"
	ContentErased Outcome = "content_erased"
	Purged        Outcome = "purged"
	AlreadyErased Outcome = "already_erased"
	Held          Outcome = "held"
	Unfinished    Outcome = "unfinished"
)

// Removal reports the outcome for one job.
type Removal struct {
	Job     job.ID  `json:"job_id"`
	Tenant  string  `json:"tenant"`
	RerunOf job.ID  `json:"rerun_of,omitzero"`
	Outcome Outcome `json:"fate"`
	// Kept lists the job's files whose content remains because another job has the same content.
	Kept []SharedFile `json:"kept,omitempty"`
}

// SharedFile is a file whose content an erasure could not delete. By is one of the jobs that still refer to it.
type SharedFile struct {
	Role store.FileRole `json:"role"`
	By   job.ID         `json:"by_job"`
}

func scanRemoval(row pgx.CollectableRow) (Removal, error) {
	var (
		r        Removal
		original pgtype.UUID
	)
	err := row.Scan(&r.Job, &r.Tenant, &original, &r.Outcome)
	r.RerunOf = original.Bytes
	return r, err
}

// remove erases or purges the planned jobs, in one transaction for each tenant. The database decides each outcome again
// under its locks, so it may differ from the plan.
func remove(ctx context.Context, db *store.Store, wanted Outcome, plan []Removal, by audit.Attribution) (done []Removal, err error) {
	planned, byTenant := map[job.ID]Removal{}, map[string][]job.ID{}
	for _, r := range plan {
		planned[r.Job], byTenant[r.Tenant] = r, append(byTenant[r.Tenant], r.Job)
	}
	for _, tenant := range slices.Sorted(maps.Keys(byTenant)) {
		var part []Removal
		err := pgx.BeginTxFunc(ctx, db.DB(), pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
			rows, _ := tx.Query(ctx, "SELECT * FROM sandtrail.remove($1, $2, $3, $4, $5)", wanted, tenant, byTenant[tenant], by.Actor, by.Reason)
			var now Removal
			_, err := pgx.ForEachRow(rows, []any{&now.Job, &now.Outcome}, func() error {
				r := planned[now.Job]
				if r.Outcome = now.Outcome; r.Outcome != wanted {
					r.Kept = nil
				}
				part = append(part, r)
				return nil
			})
			return err
		})
		if err != nil {
			return done, err
		}
		done = append(done, part...)
	}
	return done, nil
}
