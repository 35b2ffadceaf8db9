package main

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/sandtrail/sandtrail/internal/audit"
	"github.com/sandtrail/sandtrail/internal/audit/access"
	"github.com/sandtrail/sandtrail/internal/audit/erasure"
	"github.com/sandtrail/sandtrail/internal/audit/ledger"
	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/audit/rerun"
	"github.com/sandtrail/sandtrail/internal/audit/retention"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/queue"
	"github.com/sandtrail/sandtrail/store"
)

const followInterval = 250 * time.Millisecond

// database is the record for someone with a database role.
type database struct {
	db       *store.Store
	settings *settings.Settings
	// following says that nextEvents has put itself on the record.
	following bool
}

func (d *database) reader() (access.Reader, error) {
	actor, err := audit.ResolveActor(d.settings.Actor)
	return access.Reader{Actor: actor}, err
}

func (d *database) jobs(ctx context.Context, f query.Filter, limit int, each func(query.Job) error) error {
	return query.List(ctx, d.db, f, limit, each)
}

func (d *database) reads(ctx context.Context, f query.ReadFilter, limit int, each func(query.Read) error) error {
	return query.Reads(ctx, d.db, f, limit, each)
}

func (d *database) changes(ctx context.Context, f query.ChangeFilter, limit int, each func(query.Change) error) error {
	return query.Changes(ctx, d.db, f, limit, each)
}

func (d *database) timeline(ctx context.Context, id job.ID) (query.Timeline, error) {
	return query.JobTimeline(ctx, d.db, id)
}

func (d *database) receipt(ctx context.Context, id job.ID, withContent bool, open func() (io.Writer, error)) error {
	receipt, err := ledger.MakeReceipt(ctx, d.db, id, withContent)
	if err != nil {
		return err
	} else if receipt.Content != nil {
		by, err := d.reader()
		if err != nil {
			return err
		} else if err := access.Record(ctx, d.db, by, id, access.Receipt); err != nil {
			return err
		}
	}
	out, err := open()
	if err != nil {
		return err
	}
	return receipt.WriteJSON(ctx, out)
}

func (d *database) replay(ctx context.Context, r query.Replay, play func(query.Recording) error) error {
	by, err := d.reader()
	if err != nil {
		return err
	}
	recording, err := r.Open(ctx, d.db, by)
	if err != nil {
		return err
	}
	return play(recording)
}

func (d *database) rerun(ctx context.Context, id job.ID, secrets map[string]string) (rerun.Comparison, error) {
	by, err := d.reader()
	if err := cmp.Or(err, d.settings.RequireFleet()); err != nil {
		return rerun.Comparison{}, err
	}
	q, err := queue.Open(d.settings.RedisURL)
	if err != nil {
		return rerun.Comparison{}, err
	}
	defer q.Close()
	return rerun.Run(ctx, d.db, q, id, by, secrets)
}

func (d *database) export(ctx context.Context, e query.Export, out io.Writer) (next query.Cursor, err error) {
	if e.Actor, err = audit.ResolveActor(d.settings.Actor); err != nil {
		return next, err
	}
	return e.Run(ctx, d.db, out)
}

func (d *database) exportWithManifest(ctx context.Context, e query.Export, out io.Writer) (next query.Cursor, _ []byte, err error) {
	if e.Actor, err = audit.ResolveActor(d.settings.Actor); err != nil {
		return next, nil, err
	}
	next, manifest, err := e.RunWithManifest(ctx, d.db, out)
	if err != nil {
		return next, nil, err
	}
	return next, manifest.JSON(), nil
}

func (d *database) nextEvents(ctx context.Context, e query.Export, out io.Writer) (next query.Cursor, err error) {
	if !d.following {
		if e.Actor, err = audit.ResolveActor(d.settings.Actor); err != nil {
			return next, err
		} else if err := e.Record(ctx, d.db); err != nil {
			return next, err
		}
		d.following = true
	}
	if next, err = e.NextPage(ctx, d.db, out); err == nil && next.LogIndex == e.After.LogIndex {
		time.Sleep(followInterval)
	}
	return next, err
}

func (d *database) erase(ctx context.Context, order erasure.EraseOrder) (erasure.Report, error) {
	return order.Run(ctx, d.db, d.settings.Actor)
}

func (d *database) hold(ctx context.Context, order erasure.HoldOrder) (erasure.HoldReport, error) {
	return order.Run(ctx, d.db, d.settings.Actor)
}

func (d *database) purge(ctx context.Context, order erasure.PurgeOrder, each func(erasure.Removal) error) error {
	return order.Run(ctx, d.db, d.settings.Actor, each)
}

func (d *database) retention(ctx context.Context, tenant string) ([]retention.Policy, error) {
	return retention.List(ctx, d.db, tenant)
}

func (d *database) setRetention(ctx context.Context, tenant string, change retention.Change) (retention.Policy, error) {
	by, err := d.reader()
	if err != nil {
		return retention.Policy{}, err
	}
	return change.Apply(ctx, d.db, tenant, by.Actor)
}

func (d *database) unsetRetention(ctx context.Context, tenant string) error {
	by, err := d.reader()
	if err != nil {
		return err
	}
	return retention.Unset(ctx, d.db, tenant, by.Actor)
}
