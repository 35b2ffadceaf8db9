package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/api/webhook"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

func webhookSecretCommand() *cobra.Command {
	command := &cobra.Command{Use: "webhook", Short: "Print the secret that signs a tenant's webhooks", Args: cobra.NoArgs}
	addTenantFlag(command, "whose secret it is")
	rotate := command.Flags().Bool("rotate", false, "replace it first; the old one signs too for a day")
	command.RunE = administering(func(ctx context.Context, s *settings.Settings, db *store.Store, _ []string) error {
		db.UseWebhookKeys(s.API.WebhookKeys)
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

// useDevWebhookKey puts the dev folder's key before any others, so that the folder opens without them later.
func useDevWebhookKey(s *settings.Settings, dir string, variables map[string]string) error {
	file := filepath.Join(dir, "webhooks.key")
	key, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		key = []byte(rand.Text() + rand.Text())
		err = renameio.WriteFile(file, key, 0o600)
	}
	s.API.WebhookKeys = append([]string{string(key)}, s.API.WebhookKeys...)
	variables["SANDTRAIL_API_WEBHOOK_KEYS"] = string(key)
	return err
}
