package query

import (
	"context"
	"maps"
	"net/url"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/internal/audit/access"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// Read is a row of audit.access. Event and Number together identify it.
type Read struct {
	OccurredAt   time.Time   `json:"occurred_at"`
	Actor        string      `json:"actor"`
	KeyID        string      `json:"key_id,omitempty"`
	Job          job.ID      `json:"job_id"`
	What         access.What `json:"what"`
	Tenant       string      `json:"tenant"`
	DatabaseRole string      `json:"database_role"`
	Event        int64       `json:"event_id"`
	Number       int         `json:"number"`
}

// ReadFilter selects the reads that match all of its fields that are set.
type ReadFilter struct {
	// Jobs selects what was read. Its Tenant confines the whole query.
	Jobs Filter
	// Actor and KeyID are the reader's.
	Actor, KeyID string
	What         access.What
	// Since and Until bound the time of the read. Until is not included.
	Since, Until time.Time
	// BeforeEvent and BeforeNumber are those of the last row of the page before.
	BeforeEvent  int64
	BeforeNumber int
}

// Query returns the filter as the HTTP API takes it, without its place among the pages.
func (f ReadFilter) Query() url.Values {
	query := f.Jobs.Query()
	maps.Copy(query, periodQuery(f.Since, f.Until))
	setIfGiven(query, "actor", f.Actor)
	setIfGiven(query, "key_id", f.KeyID)
	setIfGiven(query, "what", string(f.What))
	return query
}

// ofJobs is Jobs as a condition on audit.access. A read in a workspace is attached to its latest job, which need not be
// the one that has the labels.
func (f ReadFilter) ofJobs() string {
	matching := " FROM audit.jobs WHERE " + f.Jobs.Where() + ")"
	if len(f.Jobs.Labels) == 0 {
		return "job_id IN (SELECT job_id" + matching
	}
	return "(job_id IN (SELECT job_id" + matching + " OR what LIKE 'workspace%' AND job_id IN (" +
		"SELECT job_id FROM audit.jobs WHERE (tenant, workspace) IN (SELECT tenant, workspace" + matching + "))"
}

// Reads calls each for the reads that match, the last recorded first. A limit of 0 means no limit.
func Reads(ctx context.Context, db *store.Store, f ReadFilter, limit int, each func(Read) error) error {
	args := f.Jobs.Args()
	args["reader"], args["reader_key"], args["what"], args["read_since"], args["read_until"] = f.Actor, f.KeyID, f.What, f.Since, f.Until
	args["before_event"], args["before_number"], args["limit"] = f.BeforeEvent, f.BeforeNumber, limit
	return forEach(ctx, db, "SELECT row_to_json(a) FROM audit.access a WHERE "+where([]condition{
		{given: !f.Jobs.Empty(), sql: f.ofJobs()},
		{given: f.Actor != "", sql: "actor = @reader"},
		{given: f.KeyID != "", sql: "key_id = @reader_key"},
		{given: f.What != "", sql: "what = @what"},
		{given: !f.Since.IsZero(), sql: "occurred_at >= @read_since"},
		{given: !f.Until.IsZero(), sql: "occurred_at < @read_until"},
		{given: f.BeforeEvent != 0, sql: "(event_id, number) < (@before_event, @before_number)"},
	})+" ORDER BY event_id DESC, number DESC LIMIT nullif(@limit::bigint, 0)", args, func(r Read) error {
		r.OccurredAt = r.OccurredAt.UTC()
		return each(r)
	})
}

// forEach is collect for rows that may not fit in memory.
func forEach[T any](ctx context.Context, db *store.Store, sql string, args pgx.NamedArgs, each func(T) error) error {
	return inSnapshot(ctx, db, func(tx pgx.Tx) error {
		var row, empty T
		rows, _ := tx.Query(ctx, sql, pgx.QueryExecModeCacheDescribe, args)
		_, err := pgx.ForEachRow(rows, []any{&row}, func() error {
			defer func() { row = empty }()
			return each(row)
		})
		return err
	})
}
