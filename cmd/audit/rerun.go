package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/audit/rerun"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/job"
)

func rerunCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rerun ID",
		Short: "Run a stored job again on the same image, and show what differs",
		Long: `Run a stored job again on the same image digest, as a new job linked to the old, and show what differs.

The exit code is 0 if the outcome is identical, 1 if it differs, and 2 if the job cannot be run again.`,
		Annotations: cli.FailsWith(exitCannotCheck),
	}
	var secrets map[string]string
	cli.SecretFlag(command.Flags(), &secrets)
	asJSON := command.Flags().Bool("json", false, "print JSON")
	return forJob(command, func(ctx context.Context, r record, id job.ID) error {
		c, err := r.rerun(ctx, id, secrets)
		switch {
		case err != nil:
		case *asJSON:
			err = printJSON(c)
		case c.Identical:
			fmt.Printf("The rerun %s is identical.\n", c.Rerun)
		default:
			fmt.Printf("The rerun %s differs.\n", c.Rerun)
			err = cli.List(c.Differences, false, []string{"WHAT", "ORIGINAL", "RERUN"}, func(d rerun.Difference) []string {
				return []string{d.What, strconv.Quote(d.Original), strconv.Quote(d.Rerun)}
			})
		}
		if err == nil && !c.Identical {
			return &cli.ExitError{Code: exitDiffers}
		}
		return err
	})
}
