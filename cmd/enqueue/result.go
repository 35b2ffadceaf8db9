package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/job"
)

// killPatience outlasts a lease, so a cancelled job ends within it even if its worker is dead.
const killPatience = 20 * time.Second

func resultCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "result [ID...]",
		Short:             "Print results as JSON, one a line",
		Example:           "  enqueue result --wait \"$(enqueue run --detach --cmd date)\"\n  enqueue result --key nightly-2026-01-05",
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	filter := addFilterFlags(command)
	wait := command.Flags().Bool("wait", false, "wait until each job has ended")
	out := command.Flags().String("out", "", "save one job's files in this `folder` instead")
	command.Flags().Bool("json", true, "print JSON, as this command always does")
	command.RunE = connected(func(ctx context.Context, c *client.Client, args []string) error {
		ids, err := selectJobs(ctx, c, *filter, args)
		if err != nil {
			return err
		}
		if filter.Key != "" {
			ids = ids[len(ids)-1:] // Earlier jobs gave the key up.
		}
		switch {
		case *out != "" && len(ids) > 1:
			return fmt.Errorf("--out takes one job, and %d match", len(ids))
		case *out != "":
			result, err := c.Wait(ctx, ids[0])
			if err != nil {
				return err
			}
			return save(*out, result)
		case *wait:
			return printJSON(c.WaitBatch(ctx, client.Batch{ID: cmp.Or(filter.Batch, ids[0]), Jobs: ids}))
		}
		return printJSON(c.Results(ctx, ids))
	})
	return command
}

func cancelCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "cancel [ID...]",
		Short:             "Cancel queued or running jobs",
		Long:              "Cancel queued or running jobs, for good, and print their ids. Jobs that have ended stay as they are.",
		Example:           "  enqueue cancel --label course=cs101",
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	filter := addFilterFlags(command)
	command.RunE = connected(func(ctx context.Context, c *client.Client, args []string) error {
		ids, err := selectJobs(ctx, c, *filter, args)
		if err != nil {
			return err
		}
		if len(args) > 0 {
			filter.IDs = ids
		}
		cancelled, err := c.Cancel(ctx, *filter)
		for _, id := range cancelled {
			fmt.Println(id)
		}
		if err != nil {
			return err
		}
		// The cancel is final already; waiting only spares the user from seeing the job still running.
		waiting, stop := context.WithTimeout(ctx, killPatience)
		defer stop()
		filter.Statuses = []job.Status{job.Running}
		dying, _ := c.Find(waiting, *filter)
		for _, id := range dying {
			_, _ = c.Wait(waiting, id)
		}
		cli.Say("%d cancelled, %d had ended already", len(cancelled), max(len(ids)-len(cancelled), 0))
		return nil
	})
	return command
}

func addFilterFlags(command *cobra.Command) *job.Filter {
	filter := new(job.Filter)
	command.Flags().StringVar(&filter.Key, "key", "", "the job with this idempotency key")
	command.Flags().Var(cli.Text{Into: &filter.Batch, Kind: "id"}, "batch", "the jobs of this batch")
	command.Flags().Var(cli.Pairs{Into: &filter.Labels}, "label", "the jobs with this label; can be repeated")
	return filter
}

// selectJobs returns the jobs that the arguments name, in their order, or else those that the filter matches.
func selectJobs(ctx context.Context, c *client.Client, filter job.Filter, args []string) ([]job.ID, error) {
	filtered := filter.Key != "" || !filter.Batch.IsZero() || len(filter.Labels) > 0
	if filtered == (len(args) > 0) {
		return nil, errors.New("name the jobs either by their ids, or by --key, --batch or --label")
	}
	for _, arg := range args {
		id, err := job.ParseID(arg)
		if err != nil {
			return nil, err
		}
		filter.IDs = append(filter.IDs, id)
	}
	found, err := c.Find(ctx, filter)
	if err != nil {
		return nil, err
	}
	if filtered && len(found) == 0 {
		return nil, errors.New("no job matches; keys and labels are looked up within --tenant")
	} else if filtered {
		return found, nil
	}
	exists := map[job.ID]bool{}
	for _, id := range found {
		exists[id] = true
	}
	for _, id := range filter.IDs {
		if !exists[id] {
			return nil, fmt.Errorf("%w: %s", client.ErrNotFound, id)
		}
	}
	return filter.IDs, nil
}
