package query

import (
	"context"
	"encoding/json"
	"time"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// SecurityEvent is a row of audit.security_events, with the tenant and actor of its job.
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

// SecurityEventsPage is like JobsPage, for the security events of the jobs that match. If kind is set, only events of
// that type are returned.
func SecurityEventsPage(ctx context.Context, db *store.Store, f Filter, kind string, before int64, limit int) ([]SecurityEvent, error) {
	args := f.Args()
	args["type"], args["before"], args["limit"] = kind, before, limit
	events, err := collect[SecurityEvent](ctx, db, `SELECT row_to_json(e) FROM (
		SELECT s.*, tenant, actor FROM audit.security_events s JOIN audit.jobs USING (job_id)
		WHERE `+f.Where()+` AND @type IN ('', type) AND (event_id < @before OR @before = 0) ORDER BY event_id DESC LIMIT @limit) AS e`, args)
	for i := range events {
		events[i].OccurredAt = events[i].OccurredAt.UTC()
	}
	return events, err
}
