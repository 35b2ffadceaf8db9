package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/audit"
	"github.com/sandtrail/sandtrail/internal/audit/erasure"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/store"
)

const reasonUsage = "why, for the record; it is kept for good"

func eraseCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "erase [ID...] --reason TEXT",
		Short: "Erase all that a job's caller and program supplied",
		Long: `Erase all that the callers and programs of some jobs and of their reruns supplied: code, input, output,
labels, key, actor, messages, and the hashes of these. That the jobs ran, and how they ended, stays.

The exit code is 1 if a job was kept because it is held or has not ended, or if none matches.`,
		Example:           "  audit erase --label student=s1024 --dry-run\n  audit erase --label student=s1024 --reason 'request 2026-17'",
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	filter, f := addSelectors(command), addRemovalFlags(command)
	reason := command.Flags().String("reason", "", reasonUsage)
	command.RunE = withStore(func(ctx context.Context, s *settings.Settings, db *store.Store, args []string) (err error) {
		if filter.IDs, err = parseIDs(args); err != nil {
			return err
		}
		by, err := audit.NewAttribution(s.Actor, *reason)
		if err != nil && !f.dryRun {
			return err
		}
		removals, err := erasure.Erase(ctx, db, *filter, by, f.dryRun)
		for _, r := range removals {
			err = cmp.Or(err, f.print(r))
		}
		if err = cmp.Or(err, f.deleteObjects(ctx, db)); len(removals) == 0 {
			return cmp.Or(err, errors.New("no job matches; one that was erased or purged has no labels or actor any more"))
		}
		cli.Notify("%d %s", f.counts[erasure.Erased], f.describe(erasure.Erased))
		if held, unfinished := f.counts[erasure.Held], f.counts[erasure.Unfinished]; held+unfinished > 0 {
			err = cmp.Or(err, fmt.Errorf("not all is erased: %d held, %d not ended", held, unfinished))
		}
		return err
	})
	return command
}
