package audit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sandtrail/sandtrail/internal/audit/ledger"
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
}

// Event is a row of audit.events. Facts is its body, and Detail its private part unless that was erased.
type Event struct {
	LogIndex   *int64                     `json:"log_index"`
	Kind       ledger.Kind                `json:"kind"`
	OccurredAt time.Time                  `json:"occurred_at"`
	Facts      map[string]json.RawMessage `json:"facts"`
	Detail     map[string]json.RawMessage `json:"detail,omitempty"`
}

// Timeline is all that an auditor may see of one job. Of a purged job only the events are left.
type Timeline struct {
	Job    *Job         `json:"job"`
	Files  []store.File `json:"files"`
	Reruns []job.ID     `json:"reruns"`
	Events []Event      `json:"events"`
}

// eventJSON selects an event's two parts as JSON.
const eventJSON = "convert_from(body, 'UTF8')::jsonb AS facts, convert_from(private, 'UTF8')::jsonb AS detail"

// read gives do one snapshot, in which times are printed in UTC.
func read(ctx context.Context, db *pgxpool.Pool, do func(pgx.Tx) error) error {
	return pgx.BeginTxFunc(ctx, db, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SET LOCAL timezone = 'UTC'; SET LOCAL datestyle = 'ISO'; SET LOCAL jit = off"); err != nil {
			return err
		}
		return do(tx)
	})
}

// ListQuery is the query of List, for a look at its plan.
func ListQuery(f Filter, limit int) (string, pgx.NamedArgs) {
	args := f.args()
	args["limit"] = limit
	return "SELECT row_to_json(j) FROM audit.jobs j WHERE " + f.where() + " ORDER BY submitted_at DESC, job_id DESC LIMIT nullif(@limit::bigint, 0)", args
}

// List passes the jobs that match to each, newest first. A limit of 0 is none.
func List(ctx context.Context, db *pgxpool.Pool, f Filter, limit int, each func(Job) error) error {
	return read(ctx, db, func(tx pgx.Tx) error {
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

// Show returns a job's timeline.
func Show(ctx context.Context, db *pgxpool.Pool, id job.ID) (Timeline, error) {
	var t Timeline
	err := read(ctx, db, func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, `SELECT
			(SELECT row_to_json(j) FROM audit.jobs j WHERE job_id = $1),
			(SELECT coalesce(json_agg(f ORDER BY role, path), '[]') FROM audit.files f WHERE job_id = $1),
			ARRAY(SELECT job_id FROM audit.jobs WHERE rerun_of = $1 ORDER BY 1),
			(SELECT json_agg(e ORDER BY event_id) FROM (
				SELECT event_id, log_index, kind, occurred_at, `+eventJSON+` FROM audit.events WHERE job_id = $1) AS e)`, id,
		).Scan(&t.Job, &t.Files, &t.Reruns, &t.Events)
	})
	if err == nil && t.Job == nil && t.Events == nil {
		err = fmt.Errorf("%w: %s", store.ErrNotFound, id)
	}
	if t.Job != nil {
		t.Job.inUTC()
	}
	for i := range t.Events {
		t.Events[i].OccurredAt = t.Events[i].OccurredAt.UTC()
	}
	return t, err
}

// Result returns the result of a job whose content is still there, and else says where it went.
func Result(ctx context.Context, db *store.Store, id job.ID) (result job.Result, err error) {
	for result, err = range db.Results(ctx, "", []job.ID{id}, false) {
		break
	}
	if errors.Is(err, store.ErrNotFound) {
		var purged bool
		_ = db.DB().QueryRow(ctx, "SELECT true FROM sandtrail.events WHERE job_id = $1 AND kind = 'purged'", id).Scan(&purged)
		if purged {
			err = fmt.Errorf("job %s has been purged", id)
		}
	} else if !result.ErasedAt.IsZero() {
		err = fmt.Errorf("job %s has been erased", id)
	}
	return result, err
}
