package main

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/audit"
	"github.com/sandtrail/sandtrail/internal/audit/erasure"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/lib/timespan"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/store"
)

func purgeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "purge --older-than AGE",
		Short: "Delete the jobs that ended long ago",
		Long: `Delete the jobs that ended longer ago than an age, unless they are held. Their leaves stay in the
log, so every proof still holds. A retention policy has workers do this by themselves.`,
		Example: "  audit purge --older-than 7y --dry-run",
		Args:    cobra.NoArgs,
	}
	var (
		before      time.Time
		age, tenant string
	)
	singleValueFlag(command, "older-than", "an `age`, such as 90d, 18mo or 7y", func(text string) (err error) {
		age = text
		before, err = timespan.ParseAge(text, time.Now())
		return err
	})
	_ = command.MarkFlagRequired("older-than")
	singleValueFlag(command, "tenant", "only jobs of the tenant with this `name`", storeIn(&tenant))
	f := addRemovalFlags(command)
	reason := command.Flags().String("reason", "", reasonUsage+" (default the age)")
	command.RunE = withStore(func(ctx context.Context, s *settings.Settings, db *store.Store, _ []string) error {
		by, err := audit.NewAttribution(s.Actor, cmp.Or(*reason, "older than "+age))
		if err != nil {
			return err
		}
		if err = erasure.Purge(ctx, db, before, tenant, by, f.dryRun, f.print); err == nil || len(f.counts) > 0 {
			cli.Notify("%d %s and %d held, of the jobs that ended before %s", f.counts[erasure.Purged], f.describe(erasure.Purged), f.counts[erasure.Held], showTime(before))
		}
		return cmp.Or(err, f.deleteObjects(ctx, db))
	})
	return command
}
