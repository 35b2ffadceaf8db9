package store

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// SetRetention stores a tenant's policy, or with AnyTenant that of the tenants without their own. A null is for ever.
func (s *Store) SetRetention(ctx context.Context, tenant string, eraseContentAfter, purgeAfter pgtype.Interval) error {
	return s.change(ctx, "SELECT sandtrail.set_retention($1, $2, $3)", tenant, eraseContentAfter, purgeAfter)
}

// UnsetRetention removes a tenant's own policy, and reports whether it had one.
func (s *Store) UnsetRetention(ctx context.Context, tenant string) (had bool, err error) {
	err = s.administer(ctx, func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, "SELECT sandtrail.unset_retention($1)", tenant).Scan(&had)
	})
	return had, err
}

// ApplyRetention erases or purges some of what the tenants' policies no longer keep, in one short transaction. It
// returns false once nothing is due, or if another process is at it. DeleteObjects must follow.
func (s *Store) ApplyRetention(ctx context.Context) (more bool, err error) {
	err = pgx.BeginTxFunc(ctx, s.contentPool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, "SELECT sandtrail.apply_retention()").Scan(&more)
	})
	return more, err
}
