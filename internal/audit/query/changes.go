package query

import (
	"context"
	"encoding/json"
	"net/url"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/store"
)

// ChangeKind is an act of administration.
type ChangeKind string

// ChangeKinds lists all that audit.changes can show.
var ChangeKinds = []ChangeKind{
	"key_created", "key_revoked", "key_deleted", "caps_set", "caps_unset", "weight_set", "weight_unset", "snapshot_quota_set", "snapshot_quota_unset",
	"isolation_set", "isolation_unset", "retention_set", "retention_unset", "confinement_set", "confinement_unset", "ledger_key_rotated", "ledger_key_used",
	"secrets_key_rotated", "secrets_key_used", "webhook_secret_rotated", "webhook_secret_encrypted", "worker_policy",
}

// Change is a row of audit.changes. Tenant is empty for a change of the whole fleet.
type Change struct {
	OccurredAt   time.Time                  `json:"occurred_at"`
	Actor        string                     `json:"actor"`
	What         ChangeKind                 `json:"what"`
	Subject      string                     `json:"subject"`
	Detail       map[string]json.RawMessage `json:"detail"`
	Tenant       string                     `json:"tenant,omitempty"`
	DatabaseRole string                     `json:"database_role"`
	Event        int64                      `json:"event_id"`
}

// ChangeFilter selects the changes that match all of its fields that are set.
type ChangeFilter struct {
	// Tenant leaves out the changes of other tenants, of store.AnyTenant, and of the whole fleet.
	Tenant, Actor, Subject string
	What                   ChangeKind
	// Until is not included.
	Since, Until time.Time
	// Before is the Event of the last row of the page before.
	Before int64
}

// Query returns the filter as the HTTP API takes it, without its place among the pages.
func (f ChangeFilter) Query() url.Values {
	query := periodQuery(f.Since, f.Until)
	for name, value := range map[string]string{"tenant": f.Tenant, "actor": f.Actor, "subject": f.Subject, "what": string(f.What)} {
		setIfGiven(query, name, value)
	}
	return query
}

// Changes calls each for the changes that match, newest first. A limit of 0 means no limit.
func Changes(ctx context.Context, db *store.Store, f ChangeFilter, limit int, each func(Change) error) error {
	args := pgx.NamedArgs{
		"tenant": f.Tenant, "actor": f.Actor, "subject": f.Subject, "what": f.What, "since": f.Since, "until": f.Until, "before": f.Before, "limit": limit,
	}
	return forEach(ctx, db, "SELECT row_to_json(c) FROM audit.changes c WHERE "+where([]condition{
		{given: f.Tenant != "", sql: "tenant = @tenant"},
		{given: f.Actor != "", sql: "actor = @actor"},
		{given: f.Subject != "", sql: "subject = @subject"},
		{given: f.What != "", sql: "what = @what"},
		{given: !f.Since.IsZero(), sql: "occurred_at >= @since"},
		{given: !f.Until.IsZero(), sql: "occurred_at < @until"},
		{given: f.Before != 0, sql: "event_id < @before"},
	})+" ORDER BY event_id DESC LIMIT nullif(@limit::bigint, 0)", args, func(c Change) error {
		c.OccurredAt = c.OccurredAt.UTC()
		return each(c)
	})
}
