package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/audit"
	"github.com/sandtrail/sandtrail/internal/audit/erasure"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/lib/timespan"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/store"
)

const reasonUsage = "why, for the record; it is kept for good"

// fates prints what came of each job, and counts it.
type fates struct {
	dryRun, json bool
	counts       map[erasure.Fate]int
}

func addFateFlags(command *cobra.Command) *fates {
	f := &fates{counts: map[erasure.Fate]int{}}
	command.Flags().BoolVar(&f.dryRun, "dry-run", false, "only say what would be done")
	command.Flags().BoolVar(&f.json, "json", false, "print JSON, one job a line")
	return f
}

func (f *fates) word(fate erasure.Fate) string {
	switch {
	case fate == erasure.Held:
		return "kept: it is held"
	case fate == erasure.Unfinished:
		return "kept: it has not ended; cancel it or wait, then erase it again"
	case fate == erasure.AlreadyErased:
		return "erased before"
	case f.dryRun:
		return "would be " + string(fate)
	}
	return string(fate)
}

func (f *fates) print(r erasure.Removal) error {
	if f.counts[r.Fate]++; f.json {
		return printJSON(struct {
			erasure.Removal
			DryRun bool `json:"dry_run"`
		}{r, f.dryRun})
	}
	parts := []string{f.word(r.Fate)}
	if !r.RerunOf.IsZero() {
		parts = append(parts, "a rerun of "+r.RerunOf.String())
	}
	for _, kept := range r.Kept {
		parts = append(parts, fmt.Sprintf("its %s is kept, since job %s has the same", kept.Role, kept.By))
	}
	_, err := fmt.Printf("%s  %s\n", r.Job, cli.Plain(strings.Join(parts, "; ")))
	return err
}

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
	filter, f := addSelectors(command), addFateFlags(command)
	reason := command.Flags().String("reason", "", reasonUsage)
	command.RunE = withStore(func(ctx context.Context, s *settings.Settings, db *store.Store, args []string) (err error) {
		if filter.IDs, err = parseIDs(args); err != nil {
			return err
		}
		act, err := audit.NewAct(s.Actor, *reason)
		if err != nil && !f.dryRun {
			return err
		}
		removals, err := erasure.Erase(ctx, db, *filter, act, f.dryRun)
		for _, r := range removals {
			err = cmp.Or(err, f.print(r))
		}
		if len(removals) == 0 {
			return cmp.Or(err, errors.New("no job matches; one that was erased or purged has no labels or actor any more"))
		}
		cli.Say("%d %s", f.counts[erasure.Erased], f.word(erasure.Erased))
		if held, unfinished := f.counts[erasure.Held], f.counts[erasure.Unfinished]; held+unfinished > 0 {
			err = cmp.Or(err, fmt.Errorf("not all is erased: %d held, %d not ended", held, unfinished))
		}
		return err
	})
	return command
}

func purgeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "purge --older-than AGE",
		Short: "Delete the jobs that ended long ago",
		Long: `Delete the jobs that ended longer ago than an age, unless they are held. Their leaves stay in the
log, so every proof still holds. Nothing is ever purged but by this command.`,
		Example: "  audit purge --older-than 7y --dry-run",
		Args:    cobra.NoArgs,
	}
	var (
		before      time.Time
		age, tenant string
	)
	once(command, "older-than", "an `age`, such as 90d, 18mo or 7y", func(text string) (err error) {
		age = text
		before, err = timespan.ParseAge(text, time.Now())
		return err
	})
	_ = command.MarkFlagRequired("older-than")
	once(command, "tenant", "only jobs of the tenant with this `name`", into(&tenant))
	f := addFateFlags(command)
	reason := command.Flags().String("reason", "", reasonUsage+" (default the age)")
	command.RunE = withStore(func(ctx context.Context, s *settings.Settings, db *store.Store, _ []string) error {
		act, err := audit.NewAct(s.Actor, cmp.Or(*reason, "older than "+age))
		if err != nil {
			return err
		}
		if err = erasure.Purge(ctx, db, before, tenant, act, f.dryRun, f.print); err == nil || len(f.counts) > 0 {
			cli.Say("%d %s and %d held, of the jobs that ended before %s", f.counts[erasure.Purged], f.word(erasure.Purged), f.counts[erasure.Held], showTime(before))
		}
		return err
	})
	return command
}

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
		act, err := audit.NewAct(s.Actor, *reason)
		if err != nil {
			return err
		}
		matched, changed, err := erasure.Hold(ctx, db, *filter, !*release, act)
		for _, id := range changed {
			fmt.Println(id)
		}
		switch {
		case err != nil:
			return err
		case matched == 0:
			return errors.New("no job matches")
		case *release:
			cli.Say("%d released, %d not held", len(changed), matched-len(changed))
		default:
			cli.Say("%d held, %d held already", len(changed), matched-len(changed))
		}
		return nil
	})
	return command
}
