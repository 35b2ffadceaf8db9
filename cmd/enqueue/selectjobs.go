package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/job"
)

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
