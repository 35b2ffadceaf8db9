package audit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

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

// Erase erases the jobs that match and all their reruns. After an error it returns those it has dealt with.
func Erase(ctx context.Context, db *pgxpool.Pool, f Filter, act Act, dryRun bool) ([]Removal, error) {
	if err := f.check(ctx, db); err != nil {
		return nil, err
	}
	// A job named by its id may have been purged, and still have reruns.
	seeds := "SELECT job_id FROM audit.jobs WHERE " + f.where()
	if f.IDs != nil && len(f.conditions()) == 1 {
		seeds = "SELECT unnest(@ids::uuid[])"
	}
	rows, _ := db.Query(ctx, `
		WITH RECURSIVE chosen(id) AS (`+seeds+` UNION SELECT j.job_id FROM audit.jobs j JOIN chosen ON j.rerun_of = chosen.id)
		SELECT job_id, tenant, rerun_of, CASE WHEN erased_at IS NOT NULL THEN 'already_erased' WHEN held THEN 'held'
			WHEN finished_at IS NULL THEN 'unfinished' ELSE 'erased' END
		FROM audit.jobs JOIN chosen ON id = job_id ORDER BY job_id`, f.args())
	plan, err := pgx.CollectRows(rows, scanRemoval)
	if err == nil {
		err = findKept(ctx, db, plan)
	}
	if err != nil {
		return nil, err
	} else if dryRun {
		return plan, nil
	}
	var done []Removal
	for part := range slices.Chunk(plan, actJobs) {
		removed, err := remove(ctx, db, Erased, part, act)
		if done = append(done, removed...); err != nil {
			return done, err
		}
	}
	return done, nil
}

// check refuses a filter that would match every job, or that names one which never existed.
func (f Filter) check(ctx context.Context, db *pgxpool.Pool) error {
	if f.IDs == nil && f.Actor == "" && len(f.Labels) == 0 && f.Batch.IsZero() {
		return errors.New("name the jobs by their ids, or by --label, --actor or --batch")
	}
	var unknown job.ID
	err := db.QueryRow(ctx, "SELECT id FROM unnest($1::uuid[]) AS id WHERE NOT EXISTS (SELECT FROM audit.events WHERE job_id = id) LIMIT 1", f.IDs).Scan(&unknown)
	if err == nil {
		return fmt.Errorf("%w: %s", store.ErrNotFound, unknown)
	} else if errors.Is(err, pgx.ErrNoRows) {
		return nil
	}
	return err
}

func findKept(ctx context.Context, db *pgxpool.Pool, plan []Removal) error {
	going := map[job.ID]*Removal{}
	for i, r := range plan {
		if r.Fate == Erased {
			going[r.Job] = &plan[i]
		}
	}
	var (
		id   job.ID
		kept Kept
	)
	rows, _ := db.Query(ctx, `
		WITH going AS MATERIALIZED (SELECT unnest($1::uuid[]) AS job_id),
		own AS MATERIALIZED (SELECT job_id, role, sha256, tenant FROM going JOIN audit.files USING (job_id) JOIN audit.jobs USING (job_id)),
		others AS (
			SELECT DISTINCT ON (j.tenant, f.sha256) j.tenant, f.sha256, f.job_id FROM audit.files f JOIN audit.jobs j USING (job_id)
			WHERE f.sha256 IN (SELECT sha256 FROM own) AND NOT EXISTS (SELECT FROM going WHERE going.job_id = f.job_id))
		SELECT DISTINCT own.job_id, own.role, others.job_id FROM own JOIN others USING (tenant, sha256) ORDER BY 1, 2, 3`,
		slices.Collect(maps.Keys(going)))
	_, err := pgx.ForEachRow(rows, []any{&id, &kept.Role, &kept.By}, func() error {
		going[id].Kept = append(going[id].Kept, kept)
		return nil
	})
	return err
}

// remove carries out a part of a plan. The database decides each fate anew, under its locks.
func remove(ctx context.Context, db *pgxpool.Pool, wanted Fate, plan []Removal, act Act) (done []Removal, err error) {
	planned, byTenant := map[job.ID]Removal{}, map[string][]job.ID{}
	for _, r := range plan {
		planned[r.Job], byTenant[r.Tenant] = r, append(byTenant[r.Tenant], r.Job)
	}
	for _, tenant := range slices.Sorted(maps.Keys(byTenant)) {
		var part []Removal
		err := pgx.BeginTxFunc(ctx, db, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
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

// Purge deletes the jobs that ended before a time, a page at a time, and passes each one's fate to each.
// If tenant is set, only its jobs are purged.
func Purge(ctx context.Context, db *pgxpool.Pool, before time.Time, tenant string, act Act, dryRun bool, each func(Removal) error) error {
	for after := (job.ID{}); ; {
		rows, _ := db.Query(ctx, `
			SELECT job_id, tenant, rerun_of, CASE WHEN held THEN 'held' ELSE 'purged' END FROM audit.jobs
			WHERE job_id > $1 AND finished_at < $2 AND $3 IN ('', tenant) ORDER BY job_id LIMIT $4`, after, before, tenant, actJobs)
		page, err := pgx.CollectRows(rows, scanRemoval)
		if err != nil || len(page) == 0 {
			return err
		}
		if after = page[len(page)-1].Job; !dryRun {
			page, err = remove(ctx, db, Purged, page, act)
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

// Hold places or releases a hold on the jobs that match now. It returns how many those are, and the
// ones for which it was a change.
func Hold(ctx context.Context, db *pgxpool.Pool, f Filter, held bool, act Act) (matched int, changed []job.ID, err error) {
	if err := f.check(ctx, db); err != nil {
		return 0, nil, err
	}
	rows, _ := db.Query(ctx, "SELECT job_id FROM audit.jobs WHERE "+f.where()+" ORDER BY job_id", f.args())
	ids, err := pgx.CollectRows(rows, pgx.RowTo[job.ID])
	if err != nil {
		return 0, nil, err
	}
	for part := range slices.Chunk(ids, actJobs) {
		rows, _ := db.Query(ctx, "SELECT * FROM sandtrail.hold($1, $2, $3, $4)", part, held, act.Actor, act.Reason)
		some, err := pgx.CollectRows(rows, pgx.RowTo[job.ID])
		if err != nil {
			return len(ids), changed, err
		}
		changed = append(changed, some...)
	}
	return len(ids), changed, nil
}
