package main

import (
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

func holdCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "hold [ID...] --reason TEXT",
		Short:             "Keep jobs from being erased or purged",
		Long:              "Keep jobs from being erased or purged, and print their ids. A hold is on the jobs that match now, not on later ones.",
		Example:           "  audit hold --actor mallory --reason 'case 2026-4'\n  audit hold --actor mallory --release --reason 'case closed'",
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	filter := addSelectors(command)
	release := command.Flags().Bool("release", false, "lift the hold")
	reason := command.Flags().String("reason", "", reasonUsage)
	command.RunE = withStore(func(ctx context.Context, s *settings.Settings, db *store.Store, args []string) (err error) {
		if filter.IDs, err = parseIDs(args); err != nil {
			return err
		}
		by, err := audit.NewAttribution(s.Actor, *reason)
		if err != nil {
			return err
		}
		matched, changed, err := erasure.Hold(ctx, db, *filter, !*release, by)
		for _, id := range changed {
			fmt.Println(id)
		}
		switch {
		case err != nil:
			return err
		case matched == 0:
			return errors.New("no job matches")
		case *release:
			cli.Notify("%d released, %d not held", len(changed), matched-len(changed))
		default:
			cli.Notify("%d held, %d held already", len(changed), matched-len(changed))
		}
		return nil
	})
	return command
}
