package main

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/audit/ledger"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/lib/escape"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/store"
)

// The exit codes of verify and rerun.
const (
	exitDiffers     = 1
	exitCannotCheck = 2
)

type verifyFlags struct {
	checkpoints  []string
	receipt      string
	acceptBreaks int
	json         bool
}

func verifyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "verify",
		Short: "Check that nobody has changed the record",
		Long: `Check the log against its signed checkpoints, and all that the audit views show against the log.

The exit code is 0 if the record is whole, 1 if it is not, and 2 if it could not be checked. Only a
checkpoint kept outside the database can show that the database was rolled back.`,
		Example: `  audit verify --public-key ledger.key.pub --checkpoint last-quarter.checkpoint
  audit verify --public-key ledger.key.pub --receipt receipt.json`,
		Args:        cobra.NoArgs,
		Annotations: cli.FailsWith(exitCannotCheck),
	}
	var f verifyFlags
	flags := command.Flags()
	flags.String("public-key", "", "the ledger's public `key`, or a file of them (default the setting ledger.public_key)")
	settings.Bind(flags, "public-key", "ledger.public_key")
	flags.StringArrayVar(&f.checkpoints, "checkpoint", nil, "`file` or folder of checkpoints kept elsewhere; can be repeated (default the setting ledger.checkpoints)")
	flags.StringVar(&f.receipt, "receipt", "", "check this receipt's `file` instead, with no database")
	flags.IntVar(&f.acceptBreaks, "accept-breaks", 0, "still report the first `N` restarts of the log, but do not fail for them")
	flags.BoolVar(&f.json, "json", false, "print the report as JSON")
	command.MarkFlagsMutuallyExclusive("receipt", "checkpoint")
	command.RunE = func(command *cobra.Command, args []string) error {
		if command.Flags().Changed("receipt") {
			return cli.Run(f.verifyReceipt)(command, args)
		}
		return withStore(f.verifyRecord)(command, args)
	}
	return command
}

func loadTrustedKeys(s *settings.Settings) (ledger.TrustedKeys, error) {
	if s.Ledger.PublicKey == "" {
		return nil, errors.New("give the ledger's public key with --public-key or SANDTRAIL_LEDGER_PUBLIC_KEY; `worker keys ledger show` prints it")
	}
	return ledger.LoadTrustedKeys(s.Ledger.PublicKey)
}

func (f *verifyFlags) verifyRecord(ctx context.Context, s *settings.Settings, db *store.Store, _ []string) error {
	trust, err := loadTrustedKeys(s)
	if err != nil {
		return err
	}
	paths := f.checkpoints
	if len(paths) == 0 && s.Ledger.Checkpoints != "" {
		paths = []string{s.Ledger.Checkpoints}
	}
	var outside []ledger.Checkpoint
	for _, path := range paths {
		found, err := trust.ReadCheckpoints(path)
		if err != nil {
			return err
		} else if len(found) == 0 {
			return fmt.Errorf("%s holds no checkpoint", path)
		}
		outside = append(outside, found...)
	}
	// Verification allocates a lot but keeps little, so with the default settings the garbage collector would run
	// constantly.
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(128 << 20)
	report, err := ledger.Verify(ctx, db, trust, outside)
	if err != nil && report.ProblemCount == 0 {
		return err
	}
	whole := report.ProblemCount == 0 && len(report.Checkpoint.Abandoned) <= f.acceptBreaks
	if f.json {
		err = errors.Join(err, printJSON(struct {
			Whole bool `json:"whole"`
			ledger.Report
		}{whole, report}))
	} else {
		printReport(report, whole)
	}
	switch {
	case whole:
		return err
	case report.ProblemCount == 0:
		err = fmt.Errorf("the record has a break; once it is explained, --accept-breaks %d lets this check pass", len(report.Checkpoint.Abandoned))
	default:
		err = errors.Join(fmt.Errorf("the record is not whole; the first problem: %s", report.Problems[0]), err)
	}
	return &cli.ExitError{Code: exitDiffers, Err: err}
}

func printReport(r ledger.Report, whole bool) {
	for _, problem := range r.Problems {
		fmt.Println(escape.Text(problem.String()))
	}
	if more := r.ProblemCount - int64(len(r.Problems)); more > 0 {
		fmt.Printf("and %d more problems\n", more)
	}
	printBreaks(r.Checkpoint)
	verdict := "The record is whole"
	if !whole {
		verdict = "The record is NOT whole"
	} else if len(r.Checkpoint.Abandoned) > 0 {
		verdict += " but for its breaks"
	}
	fmt.Printf("%s: %d events of %d jobs checked, %d not sealed yet", verdict, r.Events, r.Jobs, r.Unsealed)
	if r.Unsealed > 0 {
		fmt.Printf(" (the oldest is from %s)", r.OldestUnsealed.Format(time.RFC3339))
	}
	fmt.Println(".")
	if r.Checkpoint.Origin != "" {
		fmt.Println("Checkpoint:", escape.Text(r.Checkpoint.String()))
	}
	if r.Outside == 0 {
		cli.Notify("No checkpoint from outside the database was given, so a rollback would not show; see --checkpoint.")
	}
}

func printBreaks(c ledger.Checkpoint) {
	for i, head := range c.Abandoned {
		fmt.Printf("Break %d: an operator started a new log after a restore, and abandoned the checkpoint %s\n", i+1, escape.Text(head.String()))
	}
}

func (f *verifyFlags) verifyReceipt(_ context.Context, s *settings.Settings, _ []string) error {
	trust, err := loadTrustedKeys(s)
	if err != nil {
		return err
	}
	receipt, err := ledger.ReadReceipt(f.receipt)
	if err != nil {
		return err
	}
	verified, err := receipt.Check(trust)
	if err != nil {
		return &cli.ExitError{Code: exitDiffers, Err: fmt.Errorf("the receipt of job %s does not hold: %w", receipt.Job, err)}
	}
	if f.json {
		return printJSON(verified)
	}
	content := "left out of the receipt"
	if verified.Content {
		content = "in the receipt, and as recorded"
	} else if verified.Erased {
		content = "erased"
	}
	printBreaks(verified.Checkpoint)
	fmt.Printf("The receipt holds: its %d events are in the signed log.\n", verified.Events)
	return printFields(
		"job", verified.Job.String(), "tenant", verified.Tenant, "actor", verified.Actor, "code", verified.CodeSHA256,
		"submitted", showTime(verified.SubmittedAt), "host", verified.Host, "image", verified.ImageDigest,
		"status", string(verified.Status), "exit code", verified.ExitCode, "finished", showTime(verified.FinishedAt),
		"content", content, "checkpoint", verified.Checkpoint.String())
}
