package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/audit"
	"github.com/sandtrail/sandtrail/internal/audit/access"
	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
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
	singleValueFlag(command, "workspace", "reads in a workspace with this `name`", storeIn(&f.Jobs.Workspace))
	addLabelFlag(command, &f.Jobs)
	singleValueFlag(command, "actor", "reads by the actor with this `name`", storeIn(&f.Actor))
	singleValueFlag(command, "key-id", "reads with the API key that has this `id`", storeIn(&f.KeyID))
	rows := addRowFlags(command, &f.Since, &f.Until)
	addWhatFlag(command, &f.What, access.Kinds)
	command.RunE = withStore(func(ctx context.Context, _ *settings.Settings, db *store.Store, args []string) (err error) {
		if f.Jobs.IDs, err = parseIDs(args); err != nil {
			return err
		}
		return printRows(rows, cli.NewTable("TIME", "TENANT", "ACTOR", "KEY", "WHAT", "JOB"),
			func(limit int, each func(query.Read) error) error { return query.Reads(ctx, db, f, limit, each) },
			func(r query.Read) []string {
				return []string{showTime(r.OccurredAt), r.Tenant, r.Actor, r.KeyID, string(r.What), r.Job.String()}
			})
	})
	return command
}

// recordRead must succeed before a command shows a job's content.
func recordRead(ctx context.Context, s *settings.Settings, db *store.Store, id job.ID, what access.What) error {
	actor, err := audit.ResolveActor(s.Actor)
	if err != nil {
		return err
	}
	return access.Record(ctx, db, access.Reader{Actor: actor}, id, what)
}
