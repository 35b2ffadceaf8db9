package main

import (
	"context"
	"io"

	"github.com/sandtrail/sandtrail/internal/audit/erasure"
	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/audit/rerun"
	"github.com/sandtrail/sandtrail/internal/audit/retention"
	"github.com/sandtrail/sandtrail/job"
)

// record is the audit record, reached through the database or with an API key. A limit of 0 means no limit.
type record interface {
	jobs(ctx context.Context, f query.Filter, limit int, each func(query.Job) error) error
	reads(ctx context.Context, f query.ReadFilter, limit int, each func(query.Read) error) error
	changes(ctx context.Context, f query.ChangeFilter, limit int, each func(query.Change) error) error
	timeline(ctx context.Context, id job.ID) (query.Timeline, error)
	// receipt calls open only once the receipt has been made.
	receipt(ctx context.Context, id job.ID, withContent bool, open func() (io.Writer, error)) error
	replay(ctx context.Context, r query.Replay, play func(query.Recording) error) error
	rerun(ctx context.Context, id job.ID, secrets map[string]string) (rerun.Comparison, error)

	export(ctx context.Context, e query.Export, out io.Writer) (query.Cursor, error)
	exportWithManifest(ctx context.Context, e query.Export, out io.Writer) (next query.Cursor, manifest []byte, err error)
	// nextEvents may wait a little for new events, and may write none.
	nextEvents(ctx context.Context, e query.Export, out io.Writer) (query.Cursor, error)

	erase(ctx context.Context, order erasure.EraseOrder) (erasure.Report, error)
	hold(ctx context.Context, order erasure.HoldOrder) (erasure.HoldReport, error)
	purge(ctx context.Context, order erasure.PurgeOrder, each func(erasure.Removal) error) error
	retention(ctx context.Context, tenant string) ([]retention.Policy, error)
	setRetention(ctx context.Context, tenant string, change retention.Change) (retention.Policy, error)
	unsetRetention(ctx context.Context, tenant string) error
}
