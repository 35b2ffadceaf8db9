package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
)

// A page has at most this many events.
const eventsPage = 256

// Page is a run of a job's output.
type Page struct {
	Events []job.Event
	// More says that further events may be stored already.
	More bool
	// End is the job's status if it has ended, and so will write no more.
	End job.Status
}

// Events returns the next few MiB of events after the given Seq. If tenant is set, other tenants' jobs are ErrNotFound.
func (s *Store) Events(ctx context.Context, tenant string, id job.ID, after int64) (Page, error) {
	return s.EventsWithin(ctx, tenant, id, after, 4*job.MiB)
}

// EventsWithin is Events that stops with the event which reaches a size.
func (s *Store) EventsWithin(ctx context.Context, tenant string, id job.ID, after int64, size job.Size) (Page, error) {
	var (
		page  Page
		batch pgx.Batch
	)
	// The end is read first: once it is seen, every chunk has been committed.
	batch.Queue(`
		SELECT coalesce((SELECT status FROM sandtrail.results WHERE job_id = $1), '')
		FROM sandtrail.jobs WHERE id = $1 AND $2 IN ('', tenant)`, id, tenant,
	).QueryRow(func(row pgx.Row) error { return row.Scan(&page.End) })
	batch.Queue(`
		SELECT seq, written_at, attempt, phase, stream, data FROM (
			SELECT *, sum(octet_length(data)) OVER (ORDER BY seq) - octet_length(data) AS start FROM sandtrail.chunks
			WHERE job_id = $1 AND seq > $2 ORDER BY seq LIMIT $3) AS c
		WHERE start < $4 ORDER BY seq`, id, after, eventsPage, int64(size),
	).Query(func(rows pgx.Rows) (err error) {
		page.Events, err = pgx.CollectRows(rows, pgx.RowToStructByPos[job.Event])
		return err
	})
	if err := s.pool.SendBatch(ctx, &batch).Close(); errors.Is(err, pgx.ErrNoRows) {
		return Page{}, fmt.Errorf("%w: %s", ErrNotFound, id)
	} else if err != nil {
		return Page{}, fmt.Errorf("read the output of %s: %w", id, err)
	}
	for i, event := range page.Events {
		page.Events[i].Time, size = event.Time.UTC(), size-job.Size(len(event.Data))
	}
	page.More = len(page.Events) == eventsPage || size <= 0
	return page, nil
}
