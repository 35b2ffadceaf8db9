package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/audit/retention"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/lib/timespan"
	"github.com/sandtrail/sandtrail/store"
)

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
	command.RunE = withRecord(func(ctx context.Context, r record, _ []string) error {
		policies, err := r.retention(ctx, tenant)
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
	var change retention.Change
	singleValueFlag(command, "erase-content-after", "the `age`, such as 90d, at which a job's content is erased, or never", pointTo(&change.EraseContentAfter))
	singleValueFlag(command, "purge-after", "the `age`, such as 7y, at which a job is purged, or never", pointTo(&change.PurgeAfter))
	command.MarkFlagsOneRequired("erase-content-after", "purge-after")
	command.RunE = withRecord(func(ctx context.Context, r record, args []string) error {
		p, err := r.setRetention(ctx, args[0], change)
		if err != nil {
			return err
		}
		cli.Notify("%s: erase content after %s, purge after %s", p.Tenant, showPeriod(p.EraseContentAfter), showPeriod(p.PurgeAfter))
		if p.Tenant == store.AnyTenant {
			cli.Notify("this does not reach a tenant that has a policy of its own; `audit retention` lists them")
		} else {
			cli.Notify("both are now the tenant's own, and do not follow a change of the policy of *")
		}
		return nil
	})
	return command
}

func unsetRetentionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "unset TENANT",
		Short: "Remove a tenant's own policy, so that that of * holds for it",
		Args:  cobra.ExactArgs(1),
		RunE: withRecord(func(ctx context.Context, r record, args []string) error {
			return r.unsetRetention(ctx, args[0])
		}),
	}
}

func showPeriod(p *timespan.Period) string {
	if p == nil {
		return retention.Never
	}
	return p.String()
}
