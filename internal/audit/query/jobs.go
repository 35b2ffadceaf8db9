package query

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// Job is a row of audit.jobs.
type Job struct {
	ID           job.ID            `json:"job_id"`
	Tenant       string            `json:"tenant"`
	Actor        string            `json:"actor,omitempty"`
	DatabaseRole string            `json:"database_role,omitempty"`
	Batch        job.ID            `json:"batch,omitzero"`
	Key          string            `json:"key,omitempty"`
	RerunOf      job.ID            `json:"rerun_of,omitzero"`
	Runtime      string            `json:"runtime,omitempty"`
	NetworkMode  string            `json:"network_mode"`
	Status       job.Status        `json:"status"`
	Verdict      string            `json:"verdict,omitempty"`
	ExitCode     *int              `json:"exit_code,omitempty"`
	Signal       string            `json:"signal,omitempty"`
	Message      string            `json:"message,omitempty"`
	CodeSHA256   string            `json:"code_sha256,omitempty"`
	SpecSHA256   string            `json:"spec_sha256,omitempty"`
	Labels       map[string]string `json:"labels"`
	SubmittedAt  time.Time         `json:"submitted_at"`
	FinishedAt   time.Time         `json:"finished_at,omitzero"`
	ErasedAt     time.Time         `json:"erased_at,omitzero"`
	Held         bool              `json:"held"`
	Workspace    string            `json:"workspace,omitempty"`
	KeyID        string            `json:"key_id,omitempty"`
}

// ListQuery returns the query that List runs, so that the benchmark can check its plan.
func ListQuery(f Filter, limit int) (string, pgx.NamedArgs) {
	args := f.Args()
	args["limit"] = limit
	return "SELECT row_to_json(j) FROM audit.jobs j WHERE " + f.Where() + " ORDER BY submitted_at DESC, job_id DESC LIMIT nullif(@limit::bigint, 0)", args
}

// List calls each for the jobs that match, newest first. A limit of 0 means no limit.
func List(ctx context.Context, db *store.Store, f Filter, limit int, each func(Job) error) error {
	return inSnapshot(ctx, db, func(tx pgx.Tx) error {
		var j Job
		sql, args := ListQuery(f, limit)
		rows, _ := tx.Query(ctx, sql, args)
		_, err := pgx.ForEachRow(rows, []any{&j}, func() error {
			defer func() { j = Job{} }()
			j.inUTC()
			return each(j)
		})
		return err
	})
}

func (j *Job) inUTC() {
	j.SubmittedAt, j.FinishedAt, j.ErasedAt = j.SubmittedAt.UTC(), j.FinishedAt.UTC(), j.ErasedAt.UTC()
}

// JobsPage returns up to limit jobs that match, newest first. If from is set, they are those just older than that job,
// or just newer.
func JobsPage(ctx context.Context, db *store.Store, f Filter, from job.ID, newer bool, limit int) ([]Job, error) {
	args := f.Args()
	args["from"], args["limit"] = from, limit
	rest := " ORDER BY job_id DESC"
	if newer {
		rest = " AND job_id > @from ORDER BY job_id"
	} else if !from.IsZero() {
		rest = " AND job_id < @from" + rest
	}
	jobs, err := collect[Job](ctx, db, "SELECT row_to_json(j) FROM audit.jobs j WHERE "+f.Where()+rest+" LIMIT @limit", args)
	for i := range jobs {
		jobs[i].inUTC()
	}
	if newer {
		slices.Reverse(jobs)
	}
	return jobs, err
}

// Count returns how many jobs match.
func Count(ctx context.Context, db *store.Store, f Filter) (int64, error) {
	counts, err := collect[int64](ctx, db, "SELECT count(*) FROM audit.jobs WHERE "+f.Where(), f.Args())
	if err != nil {
		return 0, err
	}
	return counts[0], nil
}
