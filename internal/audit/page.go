package audit

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sandtrail/sandtrail/job"
)

// Page returns jobs that match, newest first. If before is set, it goes on after that job.
func Page(ctx context.Context, db *pgxpool.Pool, f Filter, before job.ID, limit int) ([]Job, error) {
	sql, args := "SELECT row_to_json(j) FROM audit.jobs j WHERE "+f.where(), f.args()
	if args["before"], args["limit"] = before, limit; !before.IsZero() {
		sql += " AND job_id < @before"
	}
	jobs, err := collect[Job](ctx, db, sql+" ORDER BY job_id DESC LIMIT @limit", args)
	for i := range jobs {
		jobs[i].inUTC()
	}
	return jobs, err
}

// SecurityEvent is a row of audit.security_events, with whose job it was.
type SecurityEvent struct {
	ID         int64                      `json:"event_id"`
	Job        job.ID                     `json:"job_id"`
	Tenant     string                     `json:"tenant"`
	Actor      string                     `json:"actor,omitempty"`
	Attempt    int                        `json:"attempt,omitempty"`
	Type       job.SecurityEventType      `json:"type"`
	Detail     map[string]json.RawMessage `json:"detail,omitempty"`
	OccurredAt time.Time                  `json:"occurred_at"`
}

// SecurityPage is Page for the security events of the jobs that match, of one type unless that is empty.
func SecurityPage(ctx context.Context, db *pgxpool.Pool, f Filter, kind string, before int64, limit int) ([]SecurityEvent, error) {
	args := f.args()
	args["type"], args["before"], args["limit"] = kind, before, limit
	events, err := collect[SecurityEvent](ctx, db, `SELECT row_to_json(e) FROM (
		SELECT s.*, tenant, actor FROM audit.security_events s JOIN audit.jobs USING (job_id)
		WHERE `+f.where()+` AND @type IN ('', type) AND (event_id < @before OR @before = 0) ORDER BY event_id DESC LIMIT @limit) AS e`, args)
	for i := range events {
		events[i].OccurredAt = events[i].OccurredAt.UTC()
	}
	return events, err
}

// collect plans each query for its own arguments, since filters differ widely in what they leave.
func collect[T any](ctx context.Context, db *pgxpool.Pool, sql string, args pgx.NamedArgs) (all []T, err error) {
	err = read(ctx, db, func(tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, sql, pgx.QueryExecModeDescribeExec, args)
		all, err = pgx.CollectRows(rows, pgx.RowTo[T])
		return err
	})
	return all, err
}
