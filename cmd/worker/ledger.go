package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/audit"
	"github.com/sandtrail/sandtrail/internal/audit/ledger"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/store"
)

var errNoLedgerKey = errors.New("name the key's file with --key or SANDTRAIL_LEDGER_KEY")

func ledgerKeyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "ledger",
		Short: "Look after the key that signs the ledger's checkpoints",
		Long: `Look after the key that signs the ledger's checkpoints.

Give the key's file to the workers that should seal, as ledger.key, and keep it from whoever runs the
database. Its public keys are written beside it as FILE.pub, which is all that an auditor needs.`,
		Example: "  worker keys ledger create --key /etc/sandtrail/ledger.key",
	}
	command.PersistentFlags().String("key", "", "the key's `file` (default the setting ledger.key)")
	settings.Bind(command.PersistentFlags(), "key", "ledger.key")
	printing := func(use, short string, public func(file string) (string, error)) *cobra.Command {
		return &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: cli.Run(func(ctx context.Context, s *settings.Settings, _ []string) error {
			if s.Ledger.Key == "" {
				return errNoLedgerKey
			}
			keys, err := public(s.Ledger.Key)
			if err == nil && use == "rotate" {
				recordRotation(ctx, s, store.LedgerKey, keys)
			}
			if err == nil {
				_, err = fmt.Println(keys)
			}
			return err
		})}
	}
	command.AddCommand(
		printing("create", "Make the key, and print its public key", ledger.CreateKey),
		printing("rotate", "Replace the key, and print the new public key; workers take it up as they run", ledger.RotateKey),
		printing("show", "Print the public keys, newest first", func(file string) (string, error) {
			key, err := ledger.LoadKey(file)
			if err != nil {
				return "", err
			}
			return strings.Join(key.Public, "\n"), nil
		}),
		restartCommand(), originCommand(), endorseCommand(), requireSignaturesCommand(),
	)
	return command
}

func restartCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "restart --reason TEXT",
		Short: "Start a new log after a backup was restored",
		Long: `Start a new log after a backup was restored. Until then, workers refuse to sign.

The new log goes on from the restored events. Each of its checkpoints names the one that was abandoned,
so ` + "`audit verify`" + ` reports the break for good.`,
		Args: cobra.NoArgs,
	}
	var restart ledger.Restart
	command.Flags().StringVar(&restart.Reason, "reason", "", "why, for the record")
	command.Flags().StringVar(&restart.Checkpoint, "checkpoint", "", "`file` of the checkpoint to abandon (default the latest in ledger.checkpoints)")
	_ = command.MarkFlagRequired("reason")
	command.RunE = cli.WithStore(func(ctx context.Context, s *settings.Settings, db *store.Store, _ []string) error {
		if s.Ledger.Key == "" {
			return errNoLedgerKey
		}
		by, err := audit.NewAttribution(s.Actor, restart.Reason)
		if err != nil {
			return err
		}
		restart.Actor = by.Actor
		sealer, err := ledger.NewSealer(db, s.Ledger.Key, s.Ledger.Checkpoints)
		if err != nil {
			return err
		}
		abandoned, err := sealer.Restart(ctx, restart)
		if err == nil {
			cli.Notify("a new log has started; it abandons the checkpoint %s", abandoned)
		}
		return err
	})
	return command
}

func originCommand() *cobra.Command {
	return &cobra.Command{
		Use: "origin", Short: "Print the log's name and public key, which a witness must be given", Args: cobra.NoArgs,
		RunE: cli.WithStore(func(ctx context.Context, s *settings.Settings, db *store.Store, _ []string) error {
			key, err := loadLedgerKey(s)
			if err != nil {
				return err
			}
			origin, public, err := key.Origin(ctx, db)
			if err == nil {
				_, err = fmt.Printf("vkey %s\norigin %s\n", public, origin)
			}
			return err
		}),
	}
}

func loadLedgerKey(s *settings.Settings) (*ledger.Key, error) {
	if s.Ledger.Key == "" {
		return nil, errNoLedgerKey
	}
	return ledger.LoadKey(s.Ledger.Key)
}

// startSealer starts sealing the ledger and having it cosigned in the background, if this worker has the ledger's key.
func startSealer(ctx context.Context, s *settings.Settings, db *store.Store, metrics prometheus.Registerer) (stop func(), err error) {
	witnesses := make([]ledger.Witness, len(s.Ledger.Witnesses))
	for i, w := range s.Ledger.Witnesses {
		if witnesses[i], err = ledger.NewWitness(w.URL, w.Key); err != nil {
			return nil, fmt.Errorf("setting ledger.witnesses[%d].%w", i, err)
		}
	}
	// Its metrics are there even without the key, so that a fleet in which nobody asks a witness raises the alert.
	cosigner := ledger.NewCosigner(db, s.Ledger.Key, witnesses, metrics)
	if s.Ledger.Key == "" {
		s.Logger().Warn("this worker does not seal the ledger or ask witnesses, since ledger.key is not set; see `worker keys ledger --help`")
		return func() {}, nil
	}
	if s.Ledger.Checkpoints == "" {
		s.Logger().Warn("this worker keeps no checkpoint outside the database, since ledger.checkpoints is not set")
	}
	sealer, err := ledger.NewSealer(db, s.Ledger.Key, s.Ledger.Checkpoints)
	if err != nil {
		return nil, err
	}
	stopSealing := sealer.Start(ctx, s.Logger())
	stopCosigning := cosigner.Start(ctx, s.Logger())
	return func() { stopSealing(); stopCosigning() }, nil
}

func devLedgerKey(dir string) string { return filepath.Join(dir, "ledger.key") }

// useDevLedger gives a private stack a key and a folder of checkpoints of its own, and adds them to variables.
func useDevLedger(s *settings.Settings, dir string, variables map[string]string) error {
	s.Ledger.Key, s.Ledger.Checkpoints = devLedgerKey(dir), filepath.Join(dir, "checkpoints")
	s.Ledger.PublicKey = ledger.PublicFile(s.Ledger.Key)
	variables["SANDTRAIL_LEDGER_KEY"] = s.Ledger.Key
	variables["SANDTRAIL_LEDGER_PUBLIC_KEY"] = s.Ledger.PublicKey
	variables["SANDTRAIL_LEDGER_CHECKPOINTS"] = s.Ledger.Checkpoints
	if _, err := ledger.CreateKey(s.Ledger.Key); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
