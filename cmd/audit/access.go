package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/audit/access"
	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/cli"
)

func accessCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "access [ID...]",
		Short:             "List who read jobs' content, newest first",
		Example:           "  audit access --label student=s1024\n  audit access --actor carol --since 30d",
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var f query.ReadFilter
	singleValueFlag(command, "tenant", "only reads of the jobs of the tenant with this `name`", storeIn(&f.Jobs.Tenant))
	singleValueFlag(command, "workspace", "reads in a workspace with this `name`", func(text string) error { return f.Jobs.Add(query.ByWorkspace, text) })
	addLabelFlag(command, &f.Jobs.Labels)
	singleValueFlag(command, "actor", "reads by the actor with this `name`", storeIn(&f.Actor))
	singleValueFlag(command, "key-id", "reads with the API key that has this `id`", storeIn(&f.KeyID))
	addPeriodFlags(command, &f.Since, &f.Until)
	rows := addRowFlags(command, "read")
	addWhatFlag(command, &f.What, access.Kinds)
	command.RunE = withRecord(func(ctx context.Context, r record, args []string) (err error) {
		if f.Jobs.IDs, err = parseIDs(args); err != nil {
			return err
		}
		return printRows(rows, cli.NewTable("TIME", "TENANT", "ACTOR", "KEY", "WHAT", "JOB"), "nothing matches",
			func(limit int, each func(query.Read) error) error { return r.reads(ctx, f, limit, each) },
			func(r query.Read) []string {
				return []string{showTime(r.OccurredAt), r.Tenant, r.Actor, r.KeyID, string(r.What), r.Job.String()}
			})
	})
	return command
}
