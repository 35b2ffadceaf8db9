package store

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5"
)

// ActingAs returns a Store on the same connections whose acts of administration are recorded under an actor. Without
// one they are recorded under the database role. Closing either Store closes both.
func (s *Store) ActingAs(actor string) *Store {
	view := *s
	view.actor = actor
	return &view
}

// administer runs statements whose changes the database records, in a transaction that names the actor.
func (s *Store) administer(ctx context.Context, change func(pgx.Tx) error) error {
	return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SELECT set_config('sandtrail.actor', coalesce(nullif($1, ''), session_user), true)", s.actor); err != nil {
			return err
		}
		return change(tx)
	})
}

// change is administer for one statement without a result.
func (s *Store) change(ctx context.Context, sql string, args ...any) error {
	return s.administer(ctx, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, sql, args...)
		return err
	})
}

// RecordPolicy puts the policy with which a worker starts on the record, for good. It must hold no secret.
func (s *Store) RecordPolicy(ctx context.Context, w Worker, policy json.RawMessage) error {
	return s.change(ctx, "SELECT sandtrail.record_policy($1, $2, $3, $4)", w.ID, w.Host, w.Version, policy)
}

// FleetKey names one of the keys that the fleet keeps in files.
type FleetKey string

// The fleet's keys.
const (
	LedgerKey  FleetKey = "ledger"
	SecretsKey FleetKey = "secrets"
)

// RecordRotation puts on the record that a key's file has been given a new key, whose public half is given.
func (s *Store) RecordRotation(ctx context.Context, key FleetKey, public string) error {
	return s.change(ctx, "SELECT sandtrail.record_rotation($1, $2)", key, public)
}

// ConfineRole gives a login in the role sandtrail_tenant its tenant. Only the database's owner may.
func (s *Store) ConfineRole(ctx context.Context, role, tenant string) error {
	for {
		// The first call locks tables that workers and producers take in several orders.
		if err := s.change(ctx, "SELECT sandtrail.confine_role($1, $2)", role, tenant); code(err) != deadlock {
			return err
		}
	}
}
