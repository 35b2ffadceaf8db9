package main

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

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
	checkpoints              []string
	receipt                  string
	acceptBreaks             int
	json                     bool
	export, manifest, resume string
	witnesses                []string
	witnessAge               time.Duration
	demands                  ledger.Demands
}

func verifyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "verify",
		Short: "Check that nobody has changed the record",
		Long: `Check the log against its signed checkpoints, all that the audit views show against the log, and each
run against its worker's signature. Or check a receipt or an export, with no database.

The exit code is 0 if the record is whole, 1 if it is not, and 2 if it could not be checked. Only a
witness, or a checkpoint kept outside the database, can show that the database was rolled back.`,
		Example: `  audit verify --public-key ledger.key.pub --checkpoint last-quarter.checkpoint
  audit verify --public-key ledger.key.pub --witness witness.pub --resume verified.json
  audit verify --public-key ledger.key.pub --receipt receipt.json
  audit verify --public-key ledger.key.pub --export march.csv --manifest march.json`,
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
	flags.StringVar(&f.export, "export", "", "check this export's `file` against --manifest instead, with no database")
	flags.StringVar(&f.manifest, "manifest", "", "the `file` that the export's --manifest named")
	flags.StringVar(&f.resume, "resume", "", "check only what is new since the last run with this `file`; it is made if missing")
	flags.StringArrayVar(&f.witnesses, "witness", nil, "demand a cosignature by the witness with this `key`, or by each in a file; can be repeated")
	flags.DurationVar(&f.witnessAge, "witness-age", ledger.DefaultWitnessAge, "how old a witness's latest cosignature of the database's log may be")
	flags.DurationVar(&f.demands.Within, "witnessed-within", 0, "demand that each event was cosigned within this `duration` of its own time")
	flags.BoolVar(&f.demands.Signed, "signed", false, "demand a worker's signature on every run, also from before the fleet required them")
	command.MarkFlagsRequiredTogether("export", "manifest")
	command.MarkFlagsMutuallyExclusive("export", "signed")
	for _, ofDatabase := range []string{"checkpoint", "resume", "witness-age"} {
		command.MarkFlagsMutuallyExclusive("receipt", "export", ofDatabase)
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		switch err := f.check(flags); {
		case err != nil:
			return err
		case flags.Changed("receipt"):
			return cli.Run(f.verifyReceipt)(command, args)
		case flags.Changed("export"):
			return cli.Run(f.verifyExport)(command, args)
		}
		if s, err := settings.Load(flags); err == nil && s.DatabaseURL == "" && s.APIURL != "" {
			return errors.New("checking the whole record needs SANDTRAIL_DATABASE_URL; with an API key, check a receipt or an export")
		}
		return withStore(f.verifyRecord)(command, args)
	}
	return command
}

// check also loads the witnesses' keys.
func (f *verifyFlags) check(flags *pflag.FlagSet) error {
	for name, value := range map[string]time.Duration{"witness-age": f.witnessAge, "witnessed-within": f.demands.Within} {
		if flags.Changed(name) && (value <= 0 || len(f.witnesses) == 0) {
			return fmt.Errorf("--%s needs a duration above zero, and --witness", name)
		}
	}
	if flags.Changed("resume") && f.resume == "" {
		return errors.New("--resume: the file's name is empty")
	}
	for _, keyOrFile := range f.witnesses {
		keys, err := ledger.LoadWitnessKeys(keyOrFile)
		if err != nil {
			return fmt.Errorf("--witness: %w", err)
		}
		f.demands.Witnesses = append(f.demands.Witnesses, keys...)
	}
	return nil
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
	options := &ledger.Options{Demands: f.demands, WitnessAge: f.witnessAge}
	if f.resume != "" {
		if options.Resume, err = ledger.ReadProgress(f.resume); err != nil {
			return err
		}
	}
	for _, path := range paths {
		found, err := trust.ReadCheckpoints(path)
		if err != nil {
			return err
		} else if len(found) == 0 {
			return fmt.Errorf("%s holds no checkpoint", path)
		}
		options.Outside = append(options.Outside, found...)
	}
	// Verification allocates a lot but keeps little, so with the default settings the garbage collector would run
	// constantly.
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(128 << 20)
	report, err := ledger.Verify(ctx, db, trust, options)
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
		if report.SignaturesRequiredFrom == nil && !f.demands.Signed {
			cli.Notify("This fleet does not require signatures, so a forged run would only count as unsigned; see `worker keys ledger require-signatures`.")
		}
	}
	switch {
	case whole && err == nil && f.resume != "":
		return report.SaveProgress(f.resume)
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
	if r.ResumedAt > 0 {
		fmt.Printf("Resumed: the first %d events were verified before, and jobs with no later event were not checked again.\n", r.ResumedAt)
	}
	fmt.Println("Attempts:", describeRuns(r.Runs)+".")
	for _, w := range r.Witnesses {
		if !w.Time.IsZero() {
			fmt.Printf("Witness %s: cosigned %d events at %s; their times are attested to within %.0f s.\n",
				escape.Text(w.Witness), w.Size, w.Time.Format(time.RFC3339), w.LongestDelay+1)
		}
	}
	if r.Checkpoint.Origin != "" {
		fmt.Println("Checkpoint:", escape.Text(r.Checkpoint.String()))
	}
	if r.Outside+len(r.Witnesses) == 0 {
		cli.Notify("No checkpoint from outside the database was given, so a rollback would not show; see --checkpoint.")
	}
}

func describeRuns(runs ledger.RunCounts) string {
	return fmt.Sprintf("%d signed by their workers, %d unsigned, %d with nothing but a start", runs.Signed, runs.Unsigned, runs.Unconfirmed)
}

func printBreaks(c ledger.Checkpoint) {
	for i, head := range c.Abandoned {
		fmt.Printf("Break %d: an operator started a new log after a restore, and abandoned the checkpoint %s\n", i+1, escape.Text(head.String()))
	}
}
