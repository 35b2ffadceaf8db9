package query

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/store"
)

// read gives do one snapshot, in which times are printed in UTC.
func read(ctx context.Context, db *store.Store, do func(pgx.Tx) error) error {
	return pgx.BeginTxFunc(ctx, db.DB(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SET LOCAL timezone = 'UTC'; SET LOCAL datestyle = 'ISO'; SET LOCAL jit = off"); err != nil {
			return err
		}
		return do(tx)
	})
}

// collect plans each query for its own arguments, since filters differ widely in what they leave.
func collect[T any](ctx context.Context, db *store.Store, sql string, args pgx.NamedArgs) (all []T, err error) {
	err = read(ctx, db, func(tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, sql, pgx.QueryExecModeDescribeExec, args)
		all, err = pgx.CollectRows(rows, pgx.RowTo[T])
		return err
	})
	return all, err
}
