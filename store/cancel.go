package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
)

// Change names a job whose state has changed, so that those who wait for it can be woken.
type Change struct {
	ID, Batch job.ID
}

// Cancel cancels those of the jobs that have not ended, and returns them.
func (s *Store) Cancel(ctx context.Context, actor string, ids []job.ID) ([]Change, error) {
	var all []Change
	for part := range slices.Chunk(ids, maxPartJobs) {
		const cancel = "SELECT * FROM sandtrail.cancel($1, $2)"
		changes, err := s.changes(ctx, cancel, part, actor)
		// A worker commits several jobs' reports together, in no order.
		for code(err) == deadlock {
			changes, err = s.changes(ctx, cancel, part, actor)
		}
		if all = append(all, changes...); err != nil {
			return all, fmt.Errorf("cancel: %w", err)
		}
	}
	return all, nil
}

func (s *Store) changes(ctx context.Context, sql string, args ...any) ([]Change, error) {
	rows, _ := s.pool.Query(ctx, sql, args...)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (c Change, err error) {
		err = row.Scan(nullable{&c.ID}, nullable{&c.Batch})
		return c, err
	})
}
