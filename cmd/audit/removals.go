package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/audit/erasure"
	"github.com/sandtrail/sandtrail/internal/lib/escape"
)

// removalPrinter prints the outcome of erasing or purging each job, and counts the outcomes.
type removalPrinter struct {
	dryRun, json bool
	counts       map[erasure.Outcome]int
}

func addRemovalFlags(command *cobra.Command) *removalPrinter {
	f := &removalPrinter{counts: map[erasure.Outcome]int{}}
	command.Flags().BoolVar(&f.dryRun, "dry-run", false, "only say what would be done")
	command.Flags().BoolVar(&f.json, "json", false, "print JSON, one job a line")
	return f
}

func (f *removalPrinter) describe(outcome erasure.Outcome) string {
	switch {
	case outcome == erasure.Held:
		return "kept: it is held"
	case outcome == erasure.Unfinished:
		return "kept: it has not ended; cancel it or wait, then erase it again"
	case outcome == erasure.AlreadyErased:
		return "erased before"
	case outcome == erasure.ContentErased:
		return f.describe(erasure.Erased) + ", content only"
	case f.dryRun:
		return "would be " + string(outcome)
	}
	return string(outcome)
}

func (f *removalPrinter) print(r erasure.Removal) error {
	if f.counts[r.Outcome]++; f.json {
		return printJSON(struct {
			erasure.Removal
			DryRun bool `json:"dry_run"`
		}{r, f.dryRun})
	}
	parts := []string{f.describe(r.Outcome)}
	if !r.RerunOf.IsZero() {
		parts = append(parts, "a rerun of "+r.RerunOf.String())
	}
	for _, kept := range r.Kept {
		parts = append(parts, fmt.Sprintf("its %s is kept, since job %s has the same", kept.Role, kept.By))
	}
	_, err := fmt.Printf("%s  %s\n", r.Job, escape.Text(strings.Join(parts, "; ")))
	return err
}
