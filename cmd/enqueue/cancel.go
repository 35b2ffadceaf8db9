package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/job"
)

// cancelTimeout is how long to wait for a cancelled job to end. It is longer than the default lease, so it is enough
// even if the job's worker is dead.
const cancelTimeout = 20 * time.Second

func cancelCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "cancel [ID...]",
		Short:             "Cancel queued or running jobs",
		Long:              "Cancel queued or running jobs, for good, and print their ids. Jobs that have ended stay as they are.",
		Example:           "  enqueue cancel --label course=cs101",
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	filter := addFilterFlags(command)
	command.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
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
		waiting, stop := context.WithTimeout(ctx, cancelTimeout)
		defer stop()
		filter.Statuses = []job.Status{job.Running}
		stillRunning, _ := c.Find(waiting, *filter)
		for _, id := range stillRunning {
			_, _ = c.Wait(waiting, id)
		}
		cli.Notify("%d cancelled, %d had ended already", len(cancelled), max(len(ids)-len(cancelled), 0))
		return nil
	})
	return command
}
