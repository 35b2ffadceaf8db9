package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/queue"
	"github.com/sandtrail/sandtrail/store"
)

// fleetCommands act on the whole fleet, through its database.
func fleetCommands() []*cobra.Command {
	return []*cobra.Command{migrateCommand(), statusCommand(), tenantsCommand()}
}

func migrateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "migrate",
		Short: "Bring the database's schema up to date",
		Long:  "Bring the database's schema up to date. Workers do so too when they start, if their role may.",
		Args:  cobra.NoArgs,
		RunE: cli.Run(func(ctx context.Context, s *settings.Settings, _ []string) error {
			db, err := openMigrated(ctx, s)
			if err != nil {
				return err
			}
			db.Close()
			cli.Notify("the schema is up to date")
			return nil
		}),
	}
}

func openMigrated(ctx context.Context, s *settings.Settings) (*store.Store, error) {
	if err := s.RequireDatabase(); err != nil {
		return nil, err
	}
	db, err := store.Open(ctx, s.DatabaseURL)
	if err != nil {
		return nil, err
	}
	if err := db.Migrate(ctx); err != nil {
		db.Close()
		return nil, err
	}
	return db, nil
}

// openFleet opens and migrates the database, checks the blob store, then opens Redis and checks its configuration. The caller closes both.
func openFleet(ctx context.Context, s *settings.Settings) (*store.Store, *queue.Queue, error) {
	db, err := openMigrated(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	var q *queue.Queue
	db = acting(s, db)
	if err = cmp.Or(db.UseBlobStore(s.Blobs.URL), db.CheckBlobStore(ctx)); err == nil {
		q, err = queue.Open(s.RedisURL)
	}
	if err == nil {
		if err = q.Check(ctx); err == nil {
			return db, q, nil
		}
		_ = q.Close()
	}
	db.Close()
	return nil, nil, err
}
