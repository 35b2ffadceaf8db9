package erasure

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/sandtrail/sandtrail/internal/audit"
	"github.com/sandtrail/sandtrail/internal/lib/timespan"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// EraseOrder is a Request as a person gives it, to the command or over HTTP.
type EraseOrder struct {
	Selection
	Reason      string `json:"reason,omitempty" doc:"It is kept for good. Only a dry run needs none"`
	ContentOnly bool   `json:"content_only,omitempty" doc:"Keep who submitted and read each job, and what it contacted"`
	DryRun      bool   `json:"dry_run,omitempty"`
}

// Run checks the order, and calls Erase.
func (o EraseOrder) Run(ctx context.Context, db *store.Store, actor string) (Report, error) {
	f, err := o.Filter()
	if err != nil {
		return Report{}, err
	}
	by, err := audit.NewAttribution(actor, o.Reason)
	if err != nil && !o.DryRun {
		return Report{}, err
	}
	return Erase(ctx, db, Request{Filter: f, By: by, ContentOnly: o.ContentOnly, DryRun: o.DryRun})
}

// HoldOrder places a hold, or releases it.
type HoldOrder struct {
	Selection
	Reason  string `json:"reason" doc:"It is kept for good"`
	Release bool   `json:"release,omitempty"`
}

// HoldReport is what Hold returns.
type HoldReport struct {
	Matched int      `json:"matched"`
	Changed []job.ID `json:"changed"`
}

// Run checks the order, and calls Hold.
func (o HoldOrder) Run(ctx context.Context, db *store.Store, actor string) (HoldReport, error) {
	f, err := o.Filter()
	by, unattributed := audit.NewAttribution(actor, o.Reason)
	if err := cmp.Or(err, unattributed); err != nil {
		return HoldReport{}, err
	}
	matched, changed, err := Hold(ctx, db, f, !o.Release, by)
	return HoldReport{matched, append([]job.ID{}, changed...)}, err
}

// PurgeOrder deletes the jobs that ended long ago.
type PurgeOrder struct {
	OlderThan string  `json:"older_than" doc:"An age, such as 90d or 7y"`
	Tenant    *string `json:"tenant,omitempty"`
	Reason    string  `json:"reason,omitempty" doc:"It is kept for good, and defaults to the age"`
	DryRun    bool    `json:"dry_run,omitempty"`
}

// Run checks the order, calls Purge, and then deletes the jobs' content in the blob store.
func (o PurgeOrder) Run(ctx context.Context, db *store.Store, actor string, each func(Removal) error) error {
	before, err := timespan.ParseAge(o.OlderThan, time.Now())
	if err != nil {
		return &job.FieldError{Field: "older_than", Reason: err.Error()}
	}
	f, err := Selection{Tenant: o.Tenant}.Filter()
	by, unattributed := audit.NewAttribution(actor, cmp.Or(o.Reason, "older than "+o.OlderThan))
	if err := cmp.Or(err, unattributed); err != nil {
		return err
	}
	if err = Purge(ctx, db, before, f.Tenant, by, o.DryRun, each); o.DryRun {
		return err
	} else if left := db.DeleteObjects(ctx); left != nil && err == nil {
		return fmt.Errorf("some removed content is still in the blob store, until a worker or a second run deletes it: %w", left)
	}
	return err
}
