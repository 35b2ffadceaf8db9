package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/audit/erasure"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/lib/escape"
)

const reasonUsage = "why, for the record; it is kept for good"

func eraseCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "erase [ID...] --reason TEXT",
		Short: "Erase all that a job's caller and program supplied",
		Long: `Erase all that the callers and programs of some jobs and of their reruns supplied: code, input, output,
labels, key, actor, messages, and the hashes of these. That the jobs ran, and how they ended, stays.
A workspace that matches is erased whole, with its jobs, files and snapshots.

Whatever stays is named, and the exit code is then 1: a job that is held or has not ended, a workspace
with other jobs, a fork, or a job that compared a class's submissions. It is also 1 if nothing matches.`,
		Example:           "  audit erase --label student=s1024 --dry-run\n  audit erase --label student=s1024 --reason 'request 2026-17'",
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var order erasure.EraseOrder
	addSelectors(command, &order.Selection)
	f := addRemovalFlags(command)
	command.Flags().StringVar(&order.Reason, "reason", "", reasonUsage)
	command.Flags().BoolVar(&order.ContentOnly, "content-only", false, "keep who submitted and read each job, and what it contacted")
	command.RunE = withRecord(func(ctx context.Context, r record, args []string) (err error) {
		if order.IDs, err = parseIDs(args); err != nil {
			return err
		}
		order.DryRun = f.dryRun
		report, err := r.erase(ctx, order)
		if err = cmp.Or(err, f.printReport(report)); report.Empty() {
			return cmp.Or(err, errors.New("no job matches; one that was erased or purged has no labels or actor any more"))
		}
		done := erasure.Erased
		if order.ContentOnly {
			done = erasure.ContentErased
		}
		cli.Notify("%d %s", f.counts[done], f.describe(done))
		if !report.Complete() {
			err = cmp.Or(err, fmt.Errorf("not all is erased: %d held, %d not ended, %d more named above",
				f.counts[erasure.Held], f.counts[erasure.Unfinished], len(report.Remnants)))
		}
		return err
	})
	return command
}

func (f *removalPrinter) printReport(report erasure.Report) (err error) {
	for _, r := range report.Jobs {
		err = cmp.Or(err, f.print(r))
	}
	for _, w := range report.Workspaces {
		cli.Notify("the workspace %s of the tenant %s, with its snapshots (%d): %s", w.Name, w.Tenant, len(w.Snapshots), f.describe(erasure.Erased))
	}
	for _, r := range report.Remnants {
		if f.json {
			err = cmp.Or(err, printJSON(r))
			continue
		}
		text := "stays: " + r.Reason
		switch r.Kind {
		case erasure.KeptWorkspace, erasure.Fork, erasure.Calls:
			text += fmt.Sprintf("; --tenant %q --workspace %s erases it, once none of its jobs is held or running", r.Tenant, r.Workspace)
		case erasure.SimilarityJob:
			text += "; erase it by its id"
		default:
		}
		_, printErr := fmt.Println(escape.Text(text))
		err = cmp.Or(err, printErr)
	}
	return err
}
