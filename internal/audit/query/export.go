package query

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// View is a view of schema audit that can be exported.
type View string

// Events is the one view whose export can be resumed.
const Events View = "events"

// Views lists the views that can be exported. None of them holds code, input or output.
var Views = []View{"jobs", "executions", Events, "security_events", "network_log", "packages", "repos", "files", "access", "changes"}

// Format is how an export is written.
type Format string

// The formats. OCSF is JSON Lines too, and only for Events.
const (
	JSONLines Format = "jsonl"
	CSV       Format = "csv"
	OCSF      Format = "ocsf"
)

var writers = map[Format]func(pgx.Rows, io.Writer) error{JSONLines: writeJSON, CSV: writeCSV, OCSF: writeOCSF}

// eventsPerPage bounds what a follower holds in memory, and what it may get twice.
const eventsPerPage = 2000

// Export describes one export of a view.
type Export struct {
	View   View
	Filter Filter
	Format Format
	Actor  string
	// After is where an export of Events resumes.
	After Cursor
	// OnBegin, if set, is told where to resume before any row is written.
	OnBegin func(next Cursor)
}

// Check refuses an export that cannot be made.
func (e Export) Check() error {
	switch {
	case !slices.Contains(Views, e.View):
		return &job.FieldError{Reason: fmt.Sprintf("%.40q cannot be exported; there are %s", e.View, Views)}
	case writers[e.Format] == nil:
		return &job.FieldError{Field: "format", Reason: fmt.Sprintf("%.40q is neither jsonl nor csv nor ocsf", e.Format)}
	case e.Format == OCSF && e.View != Events:
		return &job.FieldError{Field: "format", Reason: "only events can be exported as ocsf"}
	case e.View == "changes" && !e.Filter.onlyTenantsAndPeriod():
		return &job.FieldError{Reason: "changes belong to no job, so only tenant, since and until apply to them"}
	}
	return nil
}

func (f Filter) onlyTenantsAndPeriod() bool {
	return f.IDs == nil && len(f.Labels) == 0 && len(f.Without(ByTenant).Any) == 0
}

// Query returns the export as the HTTP API takes it, without its view.
func (e Export) Query() url.Values {
	query := e.Filter.Query()
	if query.Set("format", string(e.Format)); e.View == Events {
		query.Set("cursor", e.After.String())
	}
	return query
}

// Record puts the export on the record. It names the filters, but not their values, which no erasure could reach.
func (e Export) Record(ctx context.Context, db *store.Store) error {
	if err := e.Check(); err != nil {
		return err
	}
	var filters []string
	for _, c := range e.Filter.conditions() {
		filters = append(filters, c.name)
	}
	if _, err := db.DB().Exec(ctx, "SELECT sandtrail.record_export($1, $2, $3)", e.View, filters, e.Actor); err != nil {
		return fmt.Errorf("record the export: %w", err)
	}
	return nil
}

// Run records the export, then streams it from one snapshot. For Events it returns where to resume.
func (e Export) Run(ctx context.Context, db *store.Store, out io.Writer) (Cursor, error) {
	if err := e.Record(ctx, db); err != nil {
		return Cursor{}, err
	}
	return e.write(ctx, db, out, 0)
}

// NextPage writes the next sealed events, if there are any, and returns where to go on. It records nothing, so a follower
// must call Record once.
func (e Export) NextPage(ctx context.Context, db *store.Store, out io.Writer) (Cursor, error) {
	return e.write(ctx, db, out, eventsPerPage)
}

func (e Export) write(ctx context.Context, db *store.Store, out io.Writer, mostEvents int64) (next Cursor, err error) {
	err = inSnapshot(ctx, db, func(tx pgx.Tx) error {
		if next, err = e.After.advance(ctx, tx, mostEvents); err != nil {
			return err
		}
		if e.OnBegin != nil {
			e.OnBegin(next)
		}
		args := e.Filter.Args()
		args["after"], args["through"] = e.After.LogIndex, next.LogIndex
		rows, err := tx.Query(ctx, e.sql(), pgx.QueryResultFormats{pgx.TextFormatCode}, args)
		if err != nil {
			return err
		}
		defer rows.Close()
		buffered := bufio.NewWriter(out)
		return errors.Join(writers[e.Format](rows, buffered), buffered.Flush())
	})
	return next, err
}

// selectEvents gives each event its tenant, also one whose job was purged or that has no job.
const selectEvents = `
	SELECT log_index, event_id, kind, job_id, attempt, type, e.actor, reason, occurred_at, ` + eventJSON + `,
		coalesce(j.tenant, (SELECT convert_from(s.body, 'UTF8')::jsonb->>'tenant' FROM audit.events s WHERE s.job_id = e.job_id AND s.kind = 'submitted' LIMIT 1),
			convert_from(body, 'UTF8')::jsonb->>'tenant') AS tenant, j.actor AS job_actor
	FROM audit.events e LEFT JOIN audit.jobs j USING (job_id) WHERE log_index > @after AND log_index <= @through`

func (e Export) sql() string {
	f, own := e.Filter, "true"
	switch e.View {
	case Events:
		own, f = f.splitForEvents("kind")
		if actors := f.parameters(ByActor); actors != "" {
			own, f = own+" AND (actor IN ("+actors+") OR job_actor IN ("+actors+"))", f.Without(ByActor)
		}
	case "security_events":
		own, f = f.splitForEvents("'security'")
	case "access", "changes":
		own, _ = Filter{Since: f.Since, Until: f.Until}.splitForEvents("")
		f.Since, f.Until = time.Time{}, time.Time{}
	}
	if (e.View == Events || e.View == "changes") && f.onlyTenantsAndPeriod() {
		own += " AND " + f.Where()
	} else if !f.Empty() {
		own += " AND job_id IN (SELECT job_id FROM audit.jobs WHERE " + f.Where() + ")"
	}
	if e.View == Events {
		// Unlike an event's id, its index is given in the order of commits, so a cursor misses nothing.
		return "SELECT * FROM (" + selectEvents + ") AS e WHERE " + own + " ORDER BY log_index"
	}
	return "SELECT * FROM audit." + string(e.View) + " WHERE " + own + " ORDER BY 1, 2, 3"
}
