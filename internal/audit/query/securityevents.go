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

// SecurityEventsPage is like JobsPage for security events. The filter's period and ByEvent apply to the event, and all
// else to its job.
func SecurityEventsPage(ctx context.Context, db *store.Store, f Filter, before int64, limit int) ([]SecurityEvent, error) {
	args := f.Args()
	args["before"], args["limit"] = before, limit
	ofEvent, ofJob := f.splitForEvents("'security'")
	events, err := collect[SecurityEvent](ctx, db, `SELECT row_to_json(e) FROM (
		SELECT s.*, tenant, actor FROM audit.security_events s JOIN audit.jobs USING (job_id)
		WHERE `+ofEvent+` AND `+ofJob.Where()+` AND (event_id < @before OR @before = 0) ORDER BY event_id DESC LIMIT @limit) AS e`, args)
	for i := range events {
		events[i].OccurredAt = events[i].OccurredAt.UTC()
	}
	return events, err
}

// splitForEvents returns the parts of the filter that apply to an event itself, as a condition, and the rest. kind is the
// SQL for the event's kind.
func (f Filter) splitForEvents(kind string) (ofEvent string, ofJob Filter) {
	names := f.parameters(ByEvent)
	ofJob = f.Without(ByEvent)
	ofJob.Since, ofJob.Until = time.Time{}, time.Time{}
	return where([]condition{
		{given: !f.Since.IsZero(), sql: "occurred_at >= @since"},
		{given: !f.Until.IsZero(), sql: "occurred_at < @until"},
		{given: names != "", sql: "(" + kind + " IN (" + names + ") OR type IN (" + names + "))"},
	}), ofJob
}
