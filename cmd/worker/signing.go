package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/audit"
	"github.com/sandtrail/sandtrail/internal/audit/ledger"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

func endorseCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "endorse --host NAME FILE",
		Short: "Make a key with which the workers of one host sign their runs",
		Long: `Make a key with which the workers of one host sign their runs, endorse it with the ledger's key, and write
both to a new file. Give that to them as ledger.worker_key. A worker that has ledger.key needs none.`,
		Args: cobra.ExactArgs(1),
	}
	host := command.Flags().String("host", "", "the host's `name` in the fleet")
	_ = command.MarkFlagRequired("host")
	command.RunE = cli.Run(func(_ context.Context, s *settings.Settings, args []string) error {
		if err := job.ValidateName("--host", *host); err != nil {
			return err
		}
		key, err := newWorkerKey(s, *host)
		if err != nil {
			return err
		}
		return key.Save(args[0])
	})
	return command
}

func requireSignaturesCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "require-signatures",
		Short: "Declare that every later run is signed by its worker",
		Long: `Declare that every later run is signed by its worker. From then on ` + "`audit verify`" + ` fails for one that is not, and
a worker that cannot sign does not start. This cannot be undone. Run it as the database's owner.`,
		Args: cobra.NoArgs,
	}
	command.RunE = cli.WithStore(func(ctx context.Context, s *settings.Settings, db *store.Store, _ []string) error {
		actor, err := audit.ResolveActor(s.Actor)
		if err != nil {
			return err
		}
		changed, err := ledger.RequireSignatures(ctx, db, actor)
		if err == nil && !changed {
			cli.Notify("signatures were required already")
		}
		return err
	})
	return command
}

func newWorkerKey(s *settings.Settings, host string) (*ledger.WorkerKey, error) {
	key, err := loadLedgerKey(s)
	if err != nil {
		return nil, err
	}
	return key.NewWorkerKey(host)
}

// registerWorkerKey returns the key with which this worker signs its runs, or nil if it can have none. With the
// ledger's key it makes one that never leaves its memory.
func registerWorkerKey(ctx context.Context, s *settings.Settings, db *store.Store, worker job.ID) (_ *store.WorkerKey, err error) {
	var key *ledger.WorkerKey
	switch {
	case s.Ledger.WorkerKey != "":
		key, err = ledger.LoadWorkerKey(s.Ledger.WorkerKey, s.Host)
	case s.Ledger.Key != "":
		key, err = newWorkerKey(s, s.Host)
	default:
		s.Logger().Warn("this worker does not sign its runs, since neither ledger.key nor ledger.worker_key is set")
		return nil, nil //nolint:nilnil // Postgres refuses such a worker if the fleet requires signatures.
	}
	if err != nil {
		return nil, err
	}
	return key.Register(ctx, db, worker)
}

// requireDevSignatures makes a new private stack require signatures. It must come before useDevLedger, whose key tells
// a stack that has run before.
func requireDevSignatures(ctx context.Context, s *settings.Settings, dir string) error {
	if _, err := os.Stat(devLedgerKey(dir)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	db, err := store.Open(ctx, s.DatabaseURL)
	if err != nil {
		return err
	}
	defer db.Close()
	if err = db.Migrate(ctx); err == nil {
		_, err = ledger.RequireSignatures(ctx, db, "worker-dev")
	}
	if err != nil {
		return fmt.Errorf("require signatures: %w", err)
	}
	return nil
}
