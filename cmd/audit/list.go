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
	rows := addRowFlags(command, "job")
	command.RunE = withRecord(func(ctx context.Context, r record, _ []string) error {
		table := cli.NewTable("JOB", "SUBMITTED", "TENANT", "ACTOR", "RUNTIME", "STATUS", "EXIT", "CODE", "LABELS")
		return printRows(rows, table, "no job matches"+hintFor(*filter),
			func(limit int, each func(query.Job) error) error { return r.jobs(ctx, *filter, limit, each) },
			func(j query.Job) []string {
				return []string{
					j.ID.String(), showTime(j.SubmittedAt), j.Tenant, j.Actor, j.Runtime, showStatus(j),
					cmp.Or(cli.FormatExitCode(j.ExitCode), j.Signal), fmt.Sprintf("%.12s", j.CodeSHA256), showLabels(j.Labels),
				}
			})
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
