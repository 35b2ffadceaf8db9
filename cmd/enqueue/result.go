package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/client"
)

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
	command.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		ids, err := selectJobs(ctx, c, *filter, args)
		if err != nil {
			return err
		}
		if filter.Key != "" {
			ids = ids[len(ids)-1:] // Only the newest job still holds the key.
		}
		switch {
		case *out != "" && len(ids) > 1:
			return fmt.Errorf("--out takes one job, and %d match", len(ids))
		case *out != "":
			result, err := c.WithBlobs().Wait(ctx, ids[0])
			if err != nil {
				return err
			}
			return saveFiles(ctx, *out, result)
		case *wait:
			return printJSON(c.WaitBatch(ctx, client.Batch{ID: cmp.Or(filter.Batch, ids[0]), Jobs: ids}))
		}
		return printJSON(c.Results(ctx, ids))
	})
	return command
}
