package main

import (
	"context"
	"fmt"
	"iter"
	"os"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/job"
)

func logsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "logs ID",
		Short:             "Print the exact bytes that a job wrote",
		Long:              "Print the exact bytes of a job's last attempt: its stdout to stdout, and its stderr to stderr.",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	follow := command.Flags().BoolP("follow", "f", false, "go on until the job ends")
	asJSON := command.Flags().Bool("json", false, "print the numbered events of all phases and attempts, one a line")
	after := command.Flags().Int64("after", 0, "start after the event with this `seq`")
	command.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		id, err := job.ParseID(args[0])
		if err != nil {
			return err
		}
		now, err := c.Result(ctx, id)
		if err != nil {
			return err
		}
		if !now.ErasedAt.IsZero() {
			return fmt.Errorf("the output of job %s has been erased", id)
		}
		events := c.Events(ctx, id, *after)
		if *follow {
			events = c.Follow(ctx, id, *after)
		}
		if *asJSON {
			return printJSON(events)
		}
		return printOutput(events, now.Attempt, false)
	})
	return command
}

// printOutput copies a job's output to standard output and error, skipping attempts before the given one. With
// allPhases, setup and compile output goes to standard error too.
func printOutput(events iter.Seq2[job.Event, error], attempt int, allPhases bool) error {
	for event, err := range events {
		switch {
		case err != nil:
		case event.Attempt < attempt || event.Stream == job.Stdin || event.Stream == job.Control || event.Stream == job.PID:
		case event.Stream == job.Restart:
			if event.Attempt > attempt {
				cli.Notify("enqueue: the job's worker was lost; attempt %d starts from the beginning", event.Attempt)
			}
		case event.Phase == job.PhaseRun && event.Stream == job.Stdout:
			_, err = os.Stdout.Write(event.Data)
		case event.Phase == job.PhaseRun || allPhases:
			_, err = os.Stderr.Write(event.Data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func printJSON[T job.Event | job.Result](values iter.Seq2[T, error]) error {
	encoder := cli.JSONLines(os.Stdout)
	for value, err := range values {
		if err == nil {
			err = encoder.Encode(value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
