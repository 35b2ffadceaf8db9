package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/store"
)

func listCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "list",
		Short: "List the jobs that match, newest first",
		Example: `  audit list --since 7d --status failed,timed_out
  audit list --code "$(sha256sum suspect.py | cut -c-64)" --json`,
		Args: cobra.NoArgs,
	}
	filter := addFilters(command)
	limit := command.Flags().Uint32("limit", 100, "most jobs to list; 0 for all")
	asJSON := command.Flags().Bool("json", false, "print JSON, one job a line")
	command.RunE = withRecord(func(ctx context.Context, r record, _ []string) error {
		table := cli.NewTable("JOB", "SUBMITTED", "TENANT", "ACTOR", "RUNTIME", "STATUS", "EXIT", "CODE", "LABELS")
		count, maxJobs := 0, int(*limit)
		err := r.jobs(ctx, *filter, maxJobs+min(maxJobs, 1), func(j query.Job) error {
			if count++; maxJobs > 0 && count > maxJobs {
				return nil
			} else if *asJSON {
				return printJSON(j)
			}
			table.Row(j.ID.String(), showTime(j.SubmittedAt), j.Tenant, j.Actor, j.Runtime, showStatus(j),
				cmp.Or(cli.FormatExitCode(j.ExitCode), j.Signal), fmt.Sprintf("%.12s", j.CodeSHA256), showLabels(j.Labels))
			return nil
		})
		if err == nil && count > 0 && !*asJSON {
			err = table.Flush()
		}
		if err == nil && count == 0 {
			cli.Notify("no job matches%s", hintFor(*filter))
		} else if maxJobs > 0 && count > maxJobs {
			cli.Notify("only the newest %d are listed; --limit 0 lists all", maxJobs)
		}
		return err
	})
	return command
}

// hintFor names the likely mistake in a filter that matches nothing.
func hintFor(f query.Filter) string {
	values := slices.Concat(slices.Collect(maps.Values(f.Any))...)
	switch {
	case slices.ContainsFunc(values, func(value string) bool { return strings.Contains(value, ",") }):
		return "; to give several values, repeat the flag"
	case slices.Contains(f.Any[query.ByTenant], store.AnyTenant):
		return "; for all tenants, leave --tenant out"
	case f.Any[query.ByEvent] != nil:
		return "; `audit export events` shows which kinds and types of event there are"
	}
	return ""
}
