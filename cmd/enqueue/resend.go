package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/job"
)

func resendCommand() *cobra.Command {
	return &cobra.Command{
		Use: "resend ID", Short: "Send the webhook of a job or a batch again", Args: cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: withClient(func(ctx context.Context, c *client.Client, args []string) error {
			id, err := job.ParseID(args[0])
			if err != nil {
				return err
			}
			return c.ResendWebhook(ctx, id)
		}),
	}
}
