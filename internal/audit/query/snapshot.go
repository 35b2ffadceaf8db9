package query

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/store"
)

// inSnapshot runs do in a read-only transaction that sees one snapshot and prints times in UTC.
func inSnapshot(ctx context.Context, db *store.Store, do func(pgx.Tx) error) error {
	return pgx.BeginTxFunc(ctx, db.DB(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SET LOCAL timezone = 'UTC'; SET LOCAL datestyle = 'ISO'; SET LOCAL jit = off"); err != nil {
			return err
		}
		return do(tx)
	})
}

// collect runs a query without a cached plan, because the best plan depends heavily on the filter's values.
func collect[T any](ctx context.Context, db *store.Store, sql string, args pgx.NamedArgs) (all []T, err error) {
	err = inSnapshot(ctx, db, func(tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, sql, pgx.QueryExecModeCacheDescribe, args)
		all, err = pgx.CollectRows(rows, pgx.RowTo[T])
		return err
	})
	return all, err
}
