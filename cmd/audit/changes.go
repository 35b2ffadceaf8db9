package main

import (
	"context"
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/cli"
)

func changesCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "changes",
		Short:   "List who changed keys, tenants' settings and workers' policies, newest first",
		Example: "  audit changes --since 30d\n  audit changes --what worker_policy --subject host1 --limit 1 --json",
		Args:    cobra.NoArgs,
	}
	var f query.ChangeFilter
	singleValueFlag(command, "tenant", "only changes for the tenant with this `name`", storeIn(&f.Tenant))
	singleValueFlag(command, "actor", "changes by the actor with this `name`", storeIn(&f.Actor))
	singleValueFlag(command, "subject", "changes to the key, tenant, role or host with this `name`", storeIn(&f.Subject))
	addPeriodFlags(command, &f.Since, &f.Until)
	rows := addRowFlags(command, "change")
	addWhatFlag(command, &f.What, query.ChangeKinds)
	command.RunE = withRecord(func(ctx context.Context, r record, _ []string) error {
		return printRows(rows, cli.NewTable("TIME", "ACTOR", "WHAT", "SUBJECT", "DETAIL"), "nothing matches",
			func(limit int, each func(query.Change) error) error { return r.changes(ctx, f, limit, each) },
			func(c query.Change) []string {
				// These are long, and --json has them.
				delete(c.Detail, "policy")
				delete(c.Detail, "fingerprint")
				detail, _ := json.Marshal(c.Detail) // It was read from JSON.
				return []string{showTime(c.OccurredAt), c.Actor, string(c.What), c.Subject, string(detail)}
			})
	})
	return command
}
