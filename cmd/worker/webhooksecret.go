package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/api/webhook"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

func webhookSecretCommand() *cobra.Command {
	command := &cobra.Command{Use: "webhook", Short: "Print the secret that signs a tenant's webhooks", Args: cobra.NoArgs}
	addTenantFlag(command, "whose secret it is")
	rotate := command.Flags().Bool("rotate", false, "replace it first; the old one signs too for a day")
	command.RunE = cli.WithStore(func(ctx context.Context, s *settings.Settings, db *store.Store, _ []string) error {
		err := job.ValidateName("tenant", s.Tenant)
		if *rotate && err == nil {
			err = db.RotateWebhookSecret(ctx, s.Tenant)
		}
		if err != nil {
			return err
		}
		secret, err := webhook.Secret(ctx, db, s.Tenant)
		if err == nil {
			_, err = fmt.Println(secret)
		}
		return err
	})
	return command
}
