package main

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/job"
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
	return forJob(command, func(ctx context.Context, r record, id job.ID) error {
		file := os.Stdout
		err := r.receipt(ctx, id, !*noContent, func() (_ io.Writer, err error) {
			if *output != "" {
				file, err = os.OpenFile(*output, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
			}
			return file, err
		})
		if file != nil && file != os.Stdout {
			err = errors.Join(err, file.Close())
		}
		return err
	})
}
