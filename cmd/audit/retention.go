package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/audit"
	"github.com/sandtrail/sandtrail/internal/audit/retention"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/lib/timespan"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/store"
)

const never = "never"

func retentionCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "retention",
		Short: "List and set how long each tenant's jobs are kept",
		Long: `List how long each tenant's jobs are kept after their end. Workers remove what is older, unless it is held.

The policy of the name * holds for each tenant that has none of its own. With neither, all is kept for ever.`,
		Args: cobra.NoArgs,
	}
	var tenant string
	singleValueFlag(command, "tenant", "only the policy that holds for the tenant with this `name`", storeIn(&tenant))
	asJSON := command.Flags().Bool("json", false, "print JSON, one policy a line")
	command.RunE = withStore(func(ctx context.Context, _ *settings.Settings, db *store.Store, _ []string) error {
		policies, err := retention.List(ctx, db, tenant)
		if err != nil {
			return err
		} else if len(policies) == 0 {
			cli.Notify("there is no policy, so all is kept for ever")
			return nil
		}
		return cli.List(policies, *asJSON, []string{"TENANT", "ERASE CONTENT AFTER", "PURGE AFTER"}, func(p retention.Policy) []string {
			return []string{p.Tenant, showPeriod(p.EraseContentAfter), showPeriod(p.PurgeAfter)}
		})
	})
	command.AddCommand(setRetentionCommand(), unsetRetentionCommand())
	return command
}

func setRetentionCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "set TENANT",
		Short:   "Give a tenant a policy, also for the jobs that it has; what is not named stays as it is",
		Example: "  audit retention set '*' --erase-content-after 90d --purge-after 7y\n  audit retention set exams --erase-content-after never",
		Args:    cobra.ExactArgs(1),
	}
	var given retention.Policy
	singleValueFlag(command, "erase-content-after", "the `age`, such as 90d, at which a job's content is erased, or never", storePeriodIn(&given.EraseContentAfter))
	singleValueFlag(command, "purge-after", "the `age`, such as 7y, at which a job is purged, or never", storePeriodIn(&given.PurgeAfter))
	command.MarkFlagsOneRequired("erase-content-after", "purge-after")
	command.RunE = withStore(func(ctx context.Context, s *settings.Settings, db *store.Store, args []string) error {
		actor, err := audit.ResolveActor(s.Actor)
		if err != nil {
			return err
		}
		current, err := retention.List(ctx, db, args[0])
		if err != nil {
			return err
		}
		p := append(current, retention.Policy{})[0]
		if p.Tenant = args[0]; command.Flags().Changed("erase-content-after") {
			p.EraseContentAfter = given.EraseContentAfter
		}
		if command.Flags().Changed("purge-after") {
			p.PurgeAfter = given.PurgeAfter
		}
		if err = retention.Set(ctx, db, p, actor); err == nil {
			cli.Notify("%s: erase content after %s, purge after %s", p.Tenant, showPeriod(p.EraseContentAfter), showPeriod(p.PurgeAfter))
		}
		return err
	})
	return command
}

func unsetRetentionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "unset TENANT",
		Short: "Remove a tenant's own policy, so that that of * holds for it",
		Args:  cobra.ExactArgs(1),
		RunE: withStore(func(ctx context.Context, s *settings.Settings, db *store.Store, args []string) error {
			actor, err := audit.ResolveActor(s.Actor)
			if err != nil {
				return err
			}
			return retention.Unset(ctx, db, args[0], actor)
		}),
	}
}

func storePeriodIn(period **timespan.Period) func(string) error {
	return func(text string) error {
		if strings.EqualFold(text, never) {
			return nil
		}
		*period = new(timespan.Period)
		return (*period).UnmarshalText([]byte(text))
	}
}

func showPeriod(p *timespan.Period) string {
	if p == nil {
		return never
	}
	return p.String()
}
