package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/audit"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/store"
)

// acting has the record name whoever runs this program. If that user has no name, it names the database role.
func acting(s *settings.Settings, db *store.Store) *store.Store {
	if actor, err := audit.ResolveActor(s.Actor); err == nil {
		return db.ActingAs(actor)
	}
	return db
}

// administering is cli.WithStore for a command whose changes go to audit.changes.
func administering(action func(context.Context, *settings.Settings, *store.Store, []string) error) func(*cobra.Command, []string) error {
	return cli.WithStore(func(ctx context.Context, s *settings.Settings, db *store.Store, args []string) error {
		if _, err := audit.ResolveActor(s.Actor); err != nil && s.Actor != "" {
			return err
		}
		return action(ctx, s, acting(s, db), args)
	})
}
