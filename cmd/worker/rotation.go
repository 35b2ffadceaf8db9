package main

import (
	"context"

	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/store"
)

// recordRotation only warns if it fails, since a key must be replaceable where no database answers. The new key's first
// use is recorded in any case.
func recordRotation(ctx context.Context, s *settings.Settings, key store.FleetKey, public string) {
	err := func() error {
		if err := s.RequireDatabase(); err != nil {
			return err
		}
		db, err := store.Open(ctx, s.DatabaseURL)
		if err != nil {
			return err
		}
		defer db.Close()
		return acting(s, db).RecordRotation(ctx, key, public)
	}()
	if err != nil {
		cli.Notify("the key is replaced, but the record will show only its first use, and not who replaced it: %v", err)
	}
}
