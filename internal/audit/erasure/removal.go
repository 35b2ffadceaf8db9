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

// actJobs bounds one transaction, for which the tenant's new jobs have to wait.
const actJobs = 200

// Fate is what came of erasing or purging a job, or would in a dry run.
type Fate string

// The fates.
const (
	Erased        Fate = "erased"
	Purged        Fate = "purged"
	AlreadyErased Fate = "already_erased"
	Held          Fate = "held"
	Unfinished    Fate = "unfinished"
)

// Removal is the fate of one job.
type Removal struct {
	Job     job.ID `json:"job_id"`
	Tenant  string `json:"tenant"`
	RerunOf job.ID `json:"rerun_of,omitzero"`
	Fate    Fate   `json:"fate"`
	// Kept is the job's files whose content stays, since another job has the same.
	Kept []Kept `json:"kept,omitempty"`
}

// Kept is a content that an erasure left. By is one of the jobs that still refer to it.
type Kept struct {
	Role store.FileRole `json:"role"`
	By   job.ID         `json:"by_job"`
}

func scanRemoval(row pgx.CollectableRow) (Removal, error) {
	var (
		r        Removal
		original pgtype.UUID
	)
	err := row.Scan(&r.Job, &r.Tenant, &original, &r.Fate)
	r.RerunOf = original.Bytes
	return r, err
}

// remove carries out a part of a plan. The database decides each fate anew, under its locks.
func remove(ctx context.Context, db *store.Store, wanted Fate, plan []Removal, act audit.Act) (done []Removal, err error) {
	planned, byTenant := map[job.ID]Removal{}, map[string][]job.ID{}
	for _, r := range plan {
		planned[r.Job], byTenant[r.Tenant] = r, append(byTenant[r.Tenant], r.Job)
	}
	for _, tenant := range slices.Sorted(maps.Keys(byTenant)) {
		var part []Removal
		err := pgx.BeginTxFunc(ctx, db.DB(), pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
			rows, _ := tx.Query(ctx, "SELECT * FROM sandtrail.remove($1, $2, $3, $4, $5)", wanted, tenant, byTenant[tenant], act.Actor, act.Reason)
			var now Removal
			_, err := pgx.ForEachRow(rows, []any{&now.Job, &now.Fate}, func() error {
				r := planned[now.Job]
				if r.Fate = now.Fate; r.Fate != wanted {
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
