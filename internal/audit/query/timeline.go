package query

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/internal/audit/ledger"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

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

// JobTimeline returns a job's timeline.
func JobTimeline(ctx context.Context, db *store.Store, id job.ID) (Timeline, error) {
	var t Timeline
	err := inSnapshot(ctx, db, func(tx pgx.Tx) error {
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

// eventJSON selects an event's two parts as JSON.
const eventJSON = "convert_from(body, 'UTF8')::jsonb AS facts, convert_from(private, 'UTF8')::jsonb AS detail"

// HasEnded reports whether a job's events include its end. The error is store.ErrNotFound if the job has no
// events, or if tenant is set and did not submit it. Events outlast a purge, so purged jobs are found too.
func HasEnded(ctx context.Context, db *store.Store, tenant string, id job.ID) (ended bool, err error) {
	var found bool
	err = db.DB().QueryRow(ctx, `
		SELECT count(*) FILTER (WHERE kind = 'submitted' AND $2 IN ('', convert_from(body, 'UTF8')::jsonb->>'tenant')) > 0,
			count(*) FILTER (WHERE kind IN ('ended', 'rejected')) > 0
		FROM sandtrail.events WHERE job_id = $1`, id, tenant).Scan(&found, &ended)
	if err == nil && !found {
		err = fmt.Errorf("%w: %s", store.ErrNotFound, id)
	}
	return ended, err
}
