package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
)

const eventsPage = 32

// Page is a run of a job's output.
type Page struct {
	Events []job.Event
	// More says that further events are stored already, and Ended that the job will write no more.
	More, Ended bool
}

// Events returns the next events after the given Seq. If tenant is set, other tenants' jobs are ErrNotFound.
func (s *Store) Events(ctx context.Context, tenant string, id job.ID, after int64) (Page, error) {
	var (
		page  Page
		batch pgx.Batch
	)
	// The end is read first: once it is seen, every chunk has been committed.
	batch.Queue(`
		SELECT EXISTS (SELECT FROM sandtrail.results WHERE job_id = $1)
		FROM sandtrail.jobs WHERE id = $1 AND $2 IN ('', tenant)`, id, tenant,
	).QueryRow(func(row pgx.Row) error { return row.Scan(&page.Ended) })
	batch.Queue(`
		SELECT seq, written_at, attempt, phase, stream, data FROM sandtrail.chunks
		WHERE job_id = $1 AND seq > $2 ORDER BY seq LIMIT $3`, id, after, eventsPage,
	).Query(func(rows pgx.Rows) (err error) {
		page.Events, err = pgx.CollectRows(rows, pgx.RowToStructByPos[job.Event])
		return err
	})
	if err := s.pool.SendBatch(ctx, &batch).Close(); errors.Is(err, pgx.ErrNoRows) {
		return Page{}, fmt.Errorf("%w: %s", ErrNotFound, id)
	} else if err != nil {
		return Page{}, fmt.Errorf("read the output of %s: %w", id, err)
	}
	for i := range page.Events {
		page.Events[i].Time = page.Events[i].Time.UTC()
	}
	page.More = len(page.Events) == eventsPage
	return page, nil
}
