package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/audit/erasure"
	"github.com/sandtrail/sandtrail/internal/cli"
)

func holdCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "hold [ID...] --reason TEXT",
		Short:             "Keep jobs from being erased or purged",
		Long:              "Keep jobs from being erased or purged, and print their ids. A hold is on the jobs that match now, not on later ones.",
		Example:           "  audit hold --actor mallory --reason 'case 2026-4'\n  audit hold --actor mallory --release --reason 'case closed'",
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var order erasure.HoldOrder
	addSelectors(command, &order.Selection)
	command.Flags().BoolVar(&order.Release, "release", false, "lift the hold")
	command.Flags().StringVar(&order.Reason, "reason", "", reasonUsage)
	command.RunE = withRecord(func(ctx context.Context, r record, args []string) (err error) {
		if order.IDs, err = parseIDs(args); err != nil {
			return err
		}
		report, err := r.hold(ctx, order)
		matched, changed := report.Matched, report.Changed
		for _, id := range changed {
			fmt.Println(id)
		}
		switch {
		case err != nil:
			return err
		case matched == 0:
			return errors.New("no job matches")
		case order.Release:
			cli.Notify("%d released, %d not held", len(changed), matched-len(changed))
		default:
			if cli.Notify("%d held, %d held already", len(changed), matched-len(changed)); matched > len(changed) {
				cli.Notify("a job has only one hold: those keep their first reason, and one release lifts it")
			}
		}
		return nil
	})
	return command
}
