package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/grade"
	"github.com/sandtrail/sandtrail/job"
)

// rowPrinter prints the gradebook's rows as a table, CSV or JSON.
type rowPrinter struct {
	add   func(grade.Row)
	close func() error
}

func (g *gradeRun) newRowPrinter() rowPrinter {
	switch {
	case g.csv:
		sheet := grade.NewSheet(os.Stdout)
		return rowPrinter{sheet.Add, sheet.Flush}
	case g.json:
		var err error
		encoder := cli.JSONLines(os.Stdout)
		return rowPrinter{func(r grade.Row) { err = cmp.Or(err, encoder.Encode(r)) }, func() error { return err }}
	}
	var rows []grade.Row
	return rowPrinter{func(r grade.Row) { rows = append(rows, r) }, func() error {
		table := cli.NewTable()
		for _, cells := range grade.Table(rows) {
			table.Row(cells...)
		}
		return table.Flush()
	}}
}

// print grades an assignment, prints its rows, and then prints a count of the verdicts. It calls submitted, if that is set,
// before it waits for the first row.
func (g *gradeRun) print(ctx context.Context, a grade.Assignment, b rowPrinter, submitted func(batch job.ID) error) error {
	a.Class, b = g.course.class, g.course.withUpload(b)
	counts, mislabelled := map[string]int{}, 0
	announce := func(run *grade.Run) error {
		if run.Reused > 0 {
			cli.Notify("%d of %d are unchanged and keep the results of an earlier run; --regrade runs them again", run.Reused, len(run.Batch.Jobs))
		}
		if run.FromTiming > 0 {
			cli.Notify("%d of %d stayed within the limit when they were timed, and are not run again", run.FromTiming, len(run.Batch.Jobs))
		}
		if submitted == nil {
			return nil
		}
		return submitted(run.Batch.ID)
	}
	batch, err := g.gradeBatch(ctx, a, g.regrade, announce, func(r grade.Row) {
		if counts[r.Outcome()]++; r.Mislabelled() {
			mislabelled++
		}
		b.add(r)
	})
	if err == nil {
		err = b.close()
	}
	if err != nil {
		return err
	}
	var summary []string
	for _, verdict := range slices.Sorted(maps.Keys(counts)) {
		summary = append(summary, fmt.Sprint(counts[verdict], " ", verdict))
	}
	if !batch.IsZero() {
		cli.Notify("batch %s", batch)
	}
	cli.Notify("%s", strings.Join(summary, ", "))
	if n := counts[string(job.JudgeError)]; n > 0 {
		return &cli.ExitError{Code: 1, Err: fmt.Errorf("JE is the judge's fault, not the submission's; the same command grades those %d again", n)}
	} else if mislabelled > 0 {
		return &cli.ExitError{Code: 1, Err: fmt.Errorf("%d of the package's submissions did not do as labelled", mislabelled)}
	}
	return nil
}

// grade is gradeBatch for a run that prepares the class's, such as one that finds a time limit. Regrading one student
// does not repeat it, since another outcome would make everyone else's results stale.
func (g *gradeRun) grade(ctx context.Context, a grade.Assignment, each func(grade.Row)) error {
	_, err := g.gradeBatch(ctx, a, g.regrade && g.course.only == "", func(*grade.Run) error { return nil }, each)
	return err
}

// gradeBatch submits an assignment, calls submitted, and then calls each for every row in order.
func (g *gradeRun) gradeBatch(ctx context.Context, a grade.Assignment, regrade bool, submitted func(*grade.Run) error, each func(grade.Row)) (batch job.ID, _ error) {
	a.Shared.Labels, a.Shared.Priority = g.job.Labels, job.Priority(strings.ToLower(string(g.job.Priority)))
	a.Shared.Image, a.Shared.Packages = g.job.Image, g.job.Packages
	run, err := a.Prepare()
	if err != nil {
		return batch, err
	} else if run.Len() == 0 {
		return batch, errors.New("there are no submissions to grade")
	}
	c, err := g.connect()
	if err == nil {
		err = run.Submit(ctx, c, regrade)
	}
	if err != nil {
		return batch, fleetFailure(ctx, err)
	}
	if err := submitted(run); err != nil {
		return batch, err
	}
	bar := cli.Progress(run.Len(), "submissions")
	defer bar.Clear() //nolint:errcheck // Only a decoration.
	for row, err := range run.Rows(ctx, c) {
		if err != nil || cli.IsTerminal(os.Stdout) && (g.json || g.csv) {
			_ = bar.Clear()
		}
		if err != nil {
			cli.Notify("the jobs go on: the same command collects them, and `enqueue cancel --label %s` stops them", run.Label())
			return batch, fleetFailure(ctx, err)
		}
		each(row)
		_ = bar.Add(1)
	}
	return run.Batch.ID, nil
}

// fleetFailure gives an error of the fleet the exit code 1, since the command's usual code of 2 means bad input.
func fleetFailure(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return &cli.ExitError{Code: 1, Err: err}
}
