package query

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/store"
)

// View is a view of schema audit that can be exported.
type View string

// Events is the one view whose export can be resumed.
const Events View = "events"

// Views lists the views that can be exported. None of them holds code, input or output.
var Views = []View{"jobs", "executions", Events, "security_events", "network_log", "packages", "files"}

// CursorVersion is the format of a Cursor.
const CursorVersion = 1

// Cursor is the place in the log up to which events have been exported.
type Cursor struct {
	Version  int   `json:"v"`
	LogIndex int64 `json:"log_index"`
	// Leaf, if set, must be the hash at LogIndex. After a restore, an index can stand for another event.
	Leaf []byte `json:"leaf"`
}

// Export describes one export of a view.
type Export struct {
	View   View
	Filter Filter
	CSV    bool
	Actor  string
	// After is where an export of Events resumes. A LogIndex of -1 starts at the beginning of the log.
	After Cursor
}

// Run records the export, then streams it from one snapshot. For Events it returns where to resume.
func (e Export) Run(ctx context.Context, db *store.Store, out io.Writer) (Cursor, error) {
	if !slices.Contains(Views, e.View) {
		return Cursor{}, fmt.Errorf("%.40q cannot be exported; there are %s", e.View, Views)
	}
	var filters []string
	for _, c := range e.Filter.conditions() {
		filters = append(filters, c.name)
	}
	if _, err := db.DB().Exec(ctx, "SELECT sandtrail.record_export($1, $2, $3)", e.View, filters, e.Actor); err != nil {
		return Cursor{}, fmt.Errorf("record the export: %w", err)
	}
	next := Cursor{Version: CursorVersion, LogIndex: -1}
	err := inSnapshot(ctx, db, func(tx pgx.Tx) error {
		var resumable bool
		if err := tx.QueryRow(ctx, `
			SELECT coalesce(max(log_index), -1), (SELECT substr(hashes, 1, 32) FROM sandtrail.leaves ORDER BY log_index DESC LIMIT 1),
				$2::bytea IS NULL OR EXISTS (SELECT FROM sandtrail.leaves WHERE log_index = $1 AND substr(hashes, 1, 32) = $2)
			FROM sandtrail.leaves`, e.After.LogIndex, e.After.Leaf).Scan(&next.LogIndex, &next.Leaf, &resumable); err != nil {
			return err
		} else if !resumable {
			return errors.New("the cursor's event is not in this log; after a restore, run `audit verify`, and say where to go on with --after")
		}
		args := e.Filter.Args()
		args["after"] = e.After.LogIndex
		rows, err := tx.Query(ctx, e.query(), pgx.QueryResultFormats{pgx.TextFormatCode}, args)
		if err != nil {
			return err
		}
		defer rows.Close()
		buffered := bufio.NewWriter(out)
		if e.CSV {
			err = writeCSV(rows, buffered)
		} else {
			err = writeJSON(rows, buffered)
		}
		return errors.Join(err, buffered.Flush())
	})
	return next, err
}

func (e Export) query() string {
	f, where := e.Filter, "true"
	// The time and event filters apply to the event itself. All other filters apply to its job.
	if e.View == Events || e.View == "security_events" {
		if !f.Since.IsZero() {
			where += " AND occurred_at >= @since"
		}
		if !f.Until.IsZero() {
			where += " AND occurred_at < @until"
		}
		if f.Event != "" && e.View == Events {
			where += " AND @event IN (kind, type)"
		} else if f.Event != "" {
			where += " AND @event IN ('security', type)"
		}
		f.Since, f.Until, f.Event = time.Time{}, time.Time{}, ""
	}
	if !f.Empty() {
		where += " AND job_id IN (SELECT job_id FROM audit.jobs WHERE " + f.Where() + ")"
	}
	if e.View == Events {
		// Unlike an event's id, its index is given in the order of commits, so a cursor misses nothing.
		return "SELECT log_index, event_id, kind, job_id, attempt, type, actor, reason, occurred_at, " + eventJSON +
			" FROM audit.events WHERE log_index > @after AND " + where + " ORDER BY log_index"
	}
	return "SELECT * FROM audit." + string(e.View) + " WHERE " + where + " ORDER BY 1, 2, 3"
}
