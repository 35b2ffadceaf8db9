package main

import (
	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/settings"
)

func keysCommand() *cobra.Command {
	command := &cobra.Command{Use: "keys", Short: "Create, list and revoke API keys, and look after the fleet's own"}
	command.AddCommand(createKeyCommand(), listKeysCommand(), revokeKeyCommand(), webhookSecretCommand(), ledgerKeyCommand(), secretsKeyCommand())
	return command
}

func addTenantFlag(command *cobra.Command, usage string) {
	command.Flags().String("tenant", "", usage+` (default "default")`)
	settings.Bind(command.Flags(), "tenant", "tenant")
}
