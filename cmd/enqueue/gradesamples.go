package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/grade"
	"github.com/sandtrail/sandtrail/internal/grade/dataset"
	"github.com/sandtrail/sandtrail/internal/lib/escape"
	"github.com/sandtrail/sandtrail/job"
)

func (g *gradeRun) gradeSamples(ctx context.Context, problems string, files []string) error {
	if err := g.rejectFlags("samples", append(problemFlagNames, "validator-flags", "stop-on-failure", "junit", "file-name", "feedback", "similarity", "starter")...); err != nil {
		return err
	}
	evaluation, err := grade.OpenEvaluation(problems, files, g.sampleOptions())
	if err != nil {
		return err
	}
	defer evaluation.Close()
	switch {
	case len(files) == 0:
		return errors.New("give a file of samples after the file of problems")
	case slices.ContainsFunc(g.ks, func(k int) bool { return k < 1 }):
		return errors.New("--k must be 1 or more")
	}
	for _, note := range evaluation.Notes {
		cli.Notify("%s", note)
	}
	if err := g.runReferences(ctx, evaluation); err != nil {
		return err
	}
	if err := g.print(ctx, evaluation.Assign(), g.newSamplePrinter(evaluation.Len()), nil); err != nil {
		return err
	}
	if failed := evaluation.Unanswered(); len(failed) > 0 {
		return &cli.ExitError{Code: 1, Err: fmt.Errorf("the reference solution failed for %d of the problems, whose samples were skipped", len(failed))}
	}
	return nil
}

// sampleOptions chooses warm Python, and python-data for the samples that need it, unless the flags say where to run.
func (g *gradeRun) sampleOptions() dataset.Options {
	options := dataset.Options{Runtime: cmp.Or(g.languages.Preferred, "python"), TimeLimit: g.job.Limits.CPU, Memory: g.job.Limits.Memory}
	if g.languages.Preferred != "" || g.job.Image != "" || len(g.job.Packages) > 0 {
		return options
	}
	if _, known := g.languages.Runtimes["python-warm"]; known {
		options.Runtime = "python-warm"
	}
	if _, known := g.languages.Runtimes["python-data"]; known {
		options.DataRuntime = "python-data"
	}
	return options
}

// runReferences gets the answers of the problems that have only inputs and a reference solution.
func (g *gradeRun) runReferences(ctx context.Context, evaluation *grade.Evaluation) error {
	count := len(evaluation.Unanswered())
	if count == 0 {
		return nil
	}
	shared := job.Job{Cmd: ":", Image: g.job.Image, Packages: g.job.Packages, Labels: g.job.Labels, Limits: g.job.Limits}
	shared.Priority = job.Priority(strings.ToLower(string(g.job.Priority)))
	if err := shared.Validate(); err != nil {
		return err
	}
	c, err := g.connect()
	if err != nil {
		return fleetFailure(ctx, err)
	}
	bar := cli.Progress(count, "reference solutions")
	defer bar.Clear() //nolint:errcheck // Only a decoration.
	if err := evaluation.RunReferences(ctx, c, shared, g.regrade, func() { _ = bar.Add(1) }); err != nil {
		return fleetFailure(ctx, err)
	}
	return nil
}

// newSamplePrinter returns a printer that ends with the pass@k figures. Its table has a row for each task, not for each
// sample.
func (g *gradeRun) newSamplePrinter(tasks int) rowPrinter {
	var tallies grade.Tallies
	rows, bySample := g.newRowPrinter(), (g.json || g.csv) && !g.summary
	add := func(r grade.Row) {
		if tallies.Add(r); bySample {
			rows.add(r)
		} else if r.Skipped != "" || r.Verdict == job.JudgeError {
			cli.Notify("%s", escape.Text(fmt.Sprintf("%s: %s: %s", r.Submission, cmp.Or(string(r.Verdict), "skipped"), r.Skipped+r.Message)))
		}
	}
	return rowPrinter{add, func() error {
		chances, lines := g.passAtK(&tallies)
		if missing := tasks - len(tallies.All); missing > 0 {
			cli.Notify("%d of the %d tasks have no graded sample, and are left out of pass@k", missing, tasks)
		}
		switch {
		case bySample:
			cli.Notify("%s", lines)
			return rows.close()
		case g.json:
			return cli.JSONLines(os.Stdout).Encode(chances)
		case !g.summary:
			if err := printTallies(&tallies); err != nil {
				return err
			}
		}
		_, err := fmt.Println(lines)
		return err
	}}
}

// passAtK returns the figures by name, and as lines of text. Those of the plus tests follow all of the others.
func (g *gradeRun) passAtK(tallies *grade.Tallies) (chances map[string]float64, text string) {
	chances = map[string]float64{}
	var lines, plusLines []string
	for _, k := range g.ks {
		base, plus, known := tallies.PassAt(k)
		if !known {
			if g.flags.Changed("k") {
				cli.Notify("pass@%d needs %[1]d graded samples of every task", k)
			}
			continue
		}
		name := fmt.Sprint("pass@", k)
		chances[name], lines = base, append(lines, fmt.Sprintf("%s %.4f", name, base))
		if tallies.HasPlus {
			chances["plus "+name], plusLines = plus, append(plusLines, fmt.Sprintf("plus %s %.4f", name, plus))
		}
	}
	return chances, strings.Join(append(lines, plusLines...), "\n")
}

func printTallies(tallies *grade.Tallies) error {
	heading := []string{"TASK", "SAMPLES", "PASSED"}
	if tallies.HasPlus {
		heading = append(heading, "PLUS")
	}
	return cli.List(tallies.All, false, heading, func(t grade.Tally) []string {
		return []string{t.Task, strconv.Itoa(t.Samples), strconv.Itoa(t.Passed), strconv.Itoa(t.PlusPassed)}[:len(heading)]
	})
}
