package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/audit/erasure"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/lib/timespan"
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
		before time.Time
		order  erasure.PurgeOrder
	)
	singleValueFlag(command, "older-than", "an `age`, such as 90d, 18mo or 7y", func(text string) (err error) {
		order.OlderThan = text
		before, err = timespan.ParseAge(text, time.Now())
		return err
	})
	_ = command.MarkFlagRequired("older-than")
	singleValueFlag(command, "tenant", "only jobs of the tenant with this `name`", pointTo(&order.Tenant))
	f := addRemovalFlags(command)
	command.Flags().StringVar(&order.Reason, "reason", "", reasonUsage+" (default the age)")
	command.RunE = withRecord(func(ctx context.Context, r record, _ []string) error {
		order.DryRun = f.dryRun
		err := r.purge(ctx, order, f.print)
		if err == nil || len(f.counts) > 0 {
			cli.Notify("%d %s and %d held, of the jobs that ended before %s", f.counts[erasure.Purged], f.describe(erasure.Purged), f.counts[erasure.Held], showTime(before))
		}
		return err
	})
	return command
}
