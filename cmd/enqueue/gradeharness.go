package main

import (
	"cmp"
	"context"

	"github.com/sandtrail/sandtrail/internal/grade"
)

func (g *gradeRun) gradeUnitTests(ctx context.Context, paths []string) error {
	h, err := grade.OpenHarness(g.harness, g.languages, g.job)
	if err = cmp.Or(g.rejectFlags("--harness", "validator-flags", "stop-on-failure", "k", "summary"), err); err != nil {
		return err
	}
	submissions, err := g.languages.Collect(paths, h.Job.Files)
	if err != nil {
		return err
	}
	h.FileName = g.fileName
	return g.print(ctx, h.Assign(submissions), g.newRowPrinter())
}
