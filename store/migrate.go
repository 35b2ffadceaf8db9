package store

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"io/fs"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/sandtrail/sandtrail/internal/lib/pglock"
	"github.com/sandtrail/sandtrail/migrations"
)

const versionTable = "sandtrail.migrations"

func versions() (all []*goose.Migration) {
	for number := int64(1); ; number++ {
		files, _ := fs.Glob(migrations.Files, fmt.Sprintf("v%d/*.sql", number))
		if files == nil {
			return all
		}
		all = append(all, goose.NewGoMigration(number, &goose.GoFunc{RunTx: func(ctx context.Context, tx *sql.Tx) error {
			for _, file := range files {
				text, err := fs.ReadFile(migrations.Files, file)
				if err == nil {
					_, err = tx.ExecContext(ctx, string(text))
				}
				if err != nil {
					return fmt.Errorf("%s: %w", file, err)
				}
			}
			return nil
		}}, nil))
	}
}

// CheckSchema says what to do if the schema is older than this program's.
func (s *Store) CheckSchema(ctx context.Context) error {
	var applied int
	err := s.pool.QueryRow(ctx, "SELECT max(version_id) FROM "+versionTable).Scan(&applied)
	if err != nil && code(err) != "42P01" {
		return fmt.Errorf("read the schema's version: %w", err)
	}
	if wanted := versions(); applied < len(wanted) {
		return fmt.Errorf("the database has schema version %d and this program needs %d; run `worker migrate`", applied, len(wanted))
	}
	return nil
}

// Migrate brings the schema up to date. Any number of processes may call it at once, and if there is
// nothing to do it needs no right to change the schema.
func (s *Store) Migrate(ctx context.Context) error {
	if s.CheckSchema(ctx) == nil {
		return nil
	}
	_, err := s.pool.Exec(ctx, fmt.Sprintf("SELECT pg_advisory_xact_lock(%d); CREATE SCHEMA IF NOT EXISTS sandtrail", pglock.CreateSchema))
	if err != nil {
		return fmt.Errorf("create the schema (run `worker migrate` as the database's owner): %w", err)
	}
	db := stdlib.OpenDBFromPool(s.pool)
	defer db.Close()
	locked, err := s.lockMigrations(ctx)
	if err != nil {
		return fmt.Errorf("wait for other migrations: %w", err)
	}
	defer locked.Rollback(ctx)
	provider, err := goose.NewProvider(goose.DialectPostgres, db, nil, goose.WithGoMigrations(versions()...),
		goose.WithTableName(versionTable), goose.WithDisableGlobalRegistry(true))
	if err == nil {
		_, err = provider.Up(ctx)
	}
	// Running workers and producers take their locks in several orders.
	for code(err) == deadlock {
		_, err = provider.Up(ctx)
	}
	if err != nil {
		return fmt.Errorf("migrate: %w", err)
	}
	return nil
}

// lockMigrations returns a transaction that holds the lock. A session's lock would not survive a connection pooler, and
// callers that waited in a transaction could take all of the pooler's connections from the one that migrates.
func (s *Store) lockMigrations(ctx context.Context) (pgx.Tx, error) {
	for {
		tx, err := s.contentPool.Begin(ctx)
		if err != nil {
			return nil, err
		}
		var locked bool
		err = tx.QueryRow(ctx, "SELECT pg_try_advisory_xact_lock($1), set_config('idle_in_transaction_session_timeout', '0', true)",
			pglock.Migration).Scan(&locked, nil)
		if err == nil && locked {
			return tx, nil
		} else if err := cmp.Or(err, tx.Rollback(ctx)); err != nil {
			return nil, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(200 * time.Millisecond):
		}
	}
}
