// Package retention reads and sets how long each tenant's jobs are kept. Workers carry the policies out.
package retention

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sandtrail/sandtrail/internal/lib/timespan"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const maxYears = 1000

// Policy says how long after its end a job is kept. A nil period is for ever.
type Policy struct {
	// Tenant is store.AnyTenant for the policy of the tenants that have none of their own.
	Tenant            string           `json:"tenant"`
	EraseContentAfter *timespan.Period `json:"erase_content_after" nullable:"true"`
	PurgeAfter        *timespan.Period `json:"purge_after" nullable:"true"`
}

// List returns every policy, that of store.AnyTenant first. With a tenant, it returns only the one that holds for it.
func List(ctx context.Context, db *store.Store, tenant string) ([]Policy, error) {
	rows, _ := db.DB().Query(ctx, `
		SELECT tenant, erase_content_after, purge_after FROM sandtrail.retention
		WHERE $1 IN ('', tenant) OR tenant = '*' AND NOT EXISTS (SELECT FROM sandtrail.retention WHERE tenant = $1)
		ORDER BY tenant <> '*', tenant`, tenant)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (p Policy, err error) {
		var erase, purge pgtype.Interval
		err = row.Scan(&p.Tenant, &erase, &purge)
		p.EraseContentAfter, p.PurgeAfter = periodOf(erase), periodOf(purge)
		return p, err
	})
}

// set replaces a tenant's policy. It holds for the jobs that have ended already, too.
func set(ctx context.Context, db *store.Store, p Policy, actor string) error {
	if err := job.ValidateName("tenant", p.Tenant); err != nil && p.Tenant != store.AnyTenant {
		return err
	} else if err := cmp.Or(checkPeriod("erase_content_after", p.EraseContentAfter), checkPeriod("purge_after", p.PurgeAfter)); err != nil {
		return err
	}
	return db.ActingAs(actor).SetRetention(ctx, p.Tenant, intervalOf(p.EraseContentAfter), intervalOf(p.PurgeAfter))
}

// Never is the age of what is kept for ever.
const Never = "never"

// Change gives each period as an age, such as 90d, or as Never. One that is nil stays as it is.
type Change struct {
	EraseContentAfter *string `json:"erase_content_after,omitempty" doc:"An age, such as 90d, or never"`
	PurgeAfter        *string `json:"purge_after,omitempty" doc:"An age, such as 7y, or never"`
}

// Apply sets a tenant's policy to the one that holds for it now, with the change.
func (c Change) Apply(ctx context.Context, db *store.Store, tenant, actor string) (Policy, error) {
	if c == (Change{}) {
		return Policy{}, &job.FieldError{Reason: "give erase_content_after or purge_after"}
	}
	current, err := List(ctx, db, tenant)
	p := append(current, Policy{})[0]
	p.Tenant = tenant
	if err := cmp.Or(err, readPeriod("erase_content_after", c.EraseContentAfter, &p.EraseContentAfter), readPeriod("purge_after", c.PurgeAfter, &p.PurgeAfter)); err != nil {
		return p, err
	}
	return p, set(ctx, db, p, actor)
}

func readPeriod(field string, text *string, into **timespan.Period) error {
	if text == nil {
		return nil
	} else if *into = nil; strings.EqualFold(*text, Never) {
		return nil
	}
	*into = new(timespan.Period)
	if err := (*into).UnmarshalText([]byte(*text)); err != nil {
		return &job.FieldError{Field: field, Reason: err.Error()}
	}
	return nil
}

// Unset removes a tenant's own policy, and fails if it has none.
func Unset(ctx context.Context, db *store.Store, tenant, actor string) error {
	had, err := db.ActingAs(actor).UnsetRetention(ctx, tenant)
	if err == nil && !had {
		return &job.FieldError{Field: "tenant", Reason: fmt.Sprintf("%.80q has no retention policy of its own", tenant)}
	}
	return err
}

func checkPeriod(field string, p *timespan.Period) error {
	if now := time.Now(); p != nil && (p.Before(now).After(now.Add(-time.Microsecond)) || p.Before(now).Before(now.AddDate(-maxYears, 0, 0))) {
		return &job.FieldError{Field: field, Reason: fmt.Sprintf("must be above zero, and at most %d years", maxYears)}
	}
	return nil
}

func intervalOf(p *timespan.Period) pgtype.Interval {
	if p == nil {
		return pgtype.Interval{}
	}
	return pgtype.Interval{Months: int32(p.Months), Days: int32(p.Days), Microseconds: p.Duration.Microseconds(), Valid: true}
}

func periodOf(i pgtype.Interval) *timespan.Period {
	if !i.Valid {
		return nil
	}
	return &timespan.Period{Months: int(i.Months), Days: int(i.Days), Duration: time.Duration(i.Microseconds) * time.Microsecond}
}
