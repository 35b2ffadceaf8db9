package main

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/audit/access"
	"github.com/sandtrail/sandtrail/internal/audit/ledger"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

func receiptCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "receipt ID",
		Short: "Write one job's proof, for someone with no database",
		Long: `Write one job's proof to standard output: its events, their place in the signed log, and its code,
input and output. It is a copy, which no erasure can reach.`,
		Example: "  audit receipt ID > receipt.json\n  audit verify --receipt receipt.json --public-key ledger.key.pub",
	}
	noContent := command.Flags().Bool("no-content", false, "leave out the code, input and output; the role sandtrail_auditor is then enough")
	output := command.Flags().StringP("output", "o", "", "write to this `file` instead")
	return forJob(command, func(ctx context.Context, s *settings.Settings, db *store.Store, id job.ID) error {
		receipt, err := ledger.MakeReceipt(ctx, db, id, !*noContent)
		if err == nil && receipt.Content != nil {
			err = recordRead(ctx, s, db, id, access.Receipt)
		}
		if err != nil {
			return err
		} else if *output == "" {
			return receipt.WriteJSON(ctx, os.Stdout)
		}
		file, err := os.OpenFile(*output, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		return errors.Join(receipt.WriteJSON(ctx, file), file.Close())
	})
}
