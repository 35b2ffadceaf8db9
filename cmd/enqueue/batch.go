package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/job"
)

const exitBadInput = 2

func batchCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "batch FILE",
		Short: "Run many jobs from JSON Lines, and print their results in order",
		Long: `Run the jobs in FILE (or standard input, for -), one JSON object a line, and print one result a
line in the same order. The exit code is 0 whatever the jobs' statuses.

Every line is checked first. If any is bad, nothing is enqueued and the exit code is 2.`,
		Example: `  echo '{"runtime": "python", "code": "print(6 * 7)"}' | enqueue batch -
  enqueue batch --detach --label course=cs101 jobs.jsonl > ids.txt`,
		Args: cobra.ExactArgs(1),
	}
	detach := command.Flags().Bool("detach", false, "print one id a line and do not wait")
	command.Flags().Bool("json", true, "print JSON, as this command always does")
	webhook := command.Flags().String("webhook", "", "a `URL` that is told once, when all of the jobs have ended")
	var labels map[string]string
	command.Flags().Var(cli.Pairs{Into: &labels}, "label", "a label for every job that does not set it; can be repeated")
	command.RunE = cli.Run(func(ctx context.Context, s *settings.Settings, args []string) error {
		file, err := checkBatch(args[0], labels)
		if err != nil {
			return &cli.ExitError{Code: exitBadInput, Err: err}
		}
		defer file.Close()
		if len(file.lineOf) == 0 {
			cli.Notify("%s holds no jobs", file.name)
			return nil
		}
		c, err := connect(ctx, s)
		if err != nil {
			return err
		}
		defer c.Close()
		batch, err := c.SubmitSeq(ctx, file.jobs, client.WithWebhook(*webhook))
		if refused, ok := errors.AsType[*client.BatchError](err); ok {
			return &cli.ExitError{Code: exitBadInput, Err: file.errorAt(file.lineOf[refused.Position], fmt.Errorf("%w; nothing was enqueued", err))}
		} else if err != nil {
			return err
		}
		cli.Notify("batch %s: %d accepted", batch.ID, len(batch.Jobs))
		if *detach {
			out := bufio.NewWriter(os.Stdout)
			for _, id := range batch.Jobs {
				fmt.Fprintln(out, id)
			}
			return out.Flush()
		}
		err = printBatch(ctx, c, batch)
		if err != nil {
			cli.Notify("the jobs go on: `enqueue result --wait --batch %s` collects them, and `enqueue cancel --batch %[1]s` stops them", batch.ID)
		}
		return err
	})
	return command
}

func printBatch(ctx context.Context, c *client.Client, batch client.Batch) error {
	bar := cli.Progress(len(batch.Jobs), "jobs")
	defer bar.Clear() //nolint:errcheck // Only a decoration.
	encoder, shared := cli.JSONLines(os.Stdout), cli.IsTerminal(os.Stdout)
	counts := map[job.Status]int{}
	for result, err := range c.WaitBatch(ctx, batch) {
		if shared {
			_ = bar.Clear()
		}
		if err == nil {
			err = encoder.Encode(result)
		}
		if err != nil {
			return err
		}
		counts[result.Status]++
		if _ = bar.Add(1); shared && !bar.IsFinished() {
			_ = bar.RenderBlank()
		}
	}
	var summary []string
	for _, status := range slices.Sorted(maps.Keys(counts)) {
		summary = append(summary, fmt.Sprint(counts[status], " ", status))
	}
	cli.Notify("%s", strings.Join(summary, ", "))
	return nil
}
