package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/sandtrail/sandtrail/internal/audit/ledger"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/settings"
)

func (f *verifyFlags) verifyReceipt(_ context.Context, s *settings.Settings, _ []string) error {
	trust, err := loadTrustedKeys(s)
	if err != nil {
		return err
	}
	receipt, err := ledger.ReadReceipt(f.receipt)
	if err != nil {
		return err
	}
	verified, err := receipt.Check(trust, f.demands)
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
	complete := "no event up to its end is left out"
	if !verified.Complete {
		complete = "not proved, since the job ended before ends counted their events"
	}
	printBreaks(verified.Checkpoint)
	fmt.Printf("The receipt holds: its %d events are in the signed log.\n", verified.Events)
	return printFields(append([]string{
		"job", verified.Job.String(), "tenant", verified.Tenant, "actor", verified.Actor, "code", verified.CodeSHA256,
		"submitted", showTime(verified.SubmittedAt), "host", verified.Host, "image", verified.ImageDigest,
		"status", string(verified.Status), "exit code", verified.ExitCode, "finished", showTime(verified.FinishedAt),
		"content", content, "complete", complete, "attempts", describeRuns(verified.Runs), "checkpoint", verified.Checkpoint.String(),
	}, witnessFields(verified.Witnesses)...)...)
}

func (f *verifyFlags) verifyExport(_ context.Context, s *settings.Settings, _ []string) error {
	trust, err := loadTrustedKeys(s)
	if err != nil {
		return err
	}
	manifest, err := ledger.ReadManifest(f.manifest)
	if err != nil {
		return err
	}
	data, err := os.Open(f.export)
	if err != nil {
		return err
	}
	defer data.Close()
	verified, err := manifest.Check(trust, f.demands)
	if err != nil {
		return &cli.ExitError{Code: exitDiffers, Err: fmt.Errorf("the manifest does not hold: %w", err)}
	}
	switch err := verified.Check(data); {
	case errors.Is(err, ledger.ErrExportDiffers):
		return &cli.ExitError{Code: exitDiffers, Err: err}
	case err != nil:
		return err
	case f.json:
		return printJSON(verified)
	}
	fields := []string{"view", verified.View}
	for _, name := range slices.Sorted(maps.Keys(verified.Filters)) {
		fields = append(fields, "filter", name+" "+verified.Filters[name])
	}
	printBreaks(verified.Checkpoint)
	fmt.Printf("The export holds: it has exactly the %d rows that were exported.\n", verified.Rows)
	return printFields(slices.Concat(fields, []string{
		"exported", showTime(verified.ExportedAt), "actor", verified.Actor, "database role", verified.DatabaseRole, "checkpoint", verified.Checkpoint.String(),
	}, witnessFields(verified.Witnesses))...)
}

func witnessFields(all []ledger.Attestation) (fields []string) {
	for _, a := range all {
		fields = append(fields, "witnessed", showTime(a.Time)+" by "+a.Witness)
	}
	return fields
}
