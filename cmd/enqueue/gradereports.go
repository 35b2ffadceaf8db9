package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/grade"
	"github.com/sandtrail/sandtrail/internal/lib/escape"
	"github.com/sandtrail/sandtrail/job"
)

// reportFlags ask for the files that are written beside the gradebook.
type reportFlags struct{ feedback, similarity, starter string }

func (g *gradeRun) addReportFlags() {
	g.flags.StringVar(&g.reports.feedback, "feedback", "", "write a file for each student, fit to hand back, into this `folder`")
	g.flags.StringVar(&g.reports.similarity, "similarity", "", "write a report of the submissions that are alike into this `folder`")
	g.flags.StringVar(&g.reports.starter, "starter", "", "with --similarity: the `path` of the code that was handed out, which flags nobody")
	for _, name := range []string{"feedback", "similarity", "starter"} {
		_ = g.flags.SetAnnotation(name, pathAnnotation, []string{"true"}) // The flag exists.
	}
}

// printWithReports prints the gradebook, and writes the reports that were asked for. given has the teacher's files that
// each submission gets.
func (g *gradeRun) printWithReports(ctx context.Context, a grade.Assignment, submissions []grade.Submission, given map[string]string) error {
	var (
		feedback    *grade.Feedback
		feedbackErr error
		doubtful    []string
		similar     map[string][]string
	)
	if g.reports.feedback != "" {
		if feedback, feedbackErr = grade.NewFeedback(g.reports.feedback, a); feedbackErr != nil {
			return fmt.Errorf("--feedback: %w", feedbackErr)
		}
	}
	starter, err := g.prepareComparison(given)
	if err != nil {
		return err
	}
	rows := g.newRowPrinter()
	return g.print(ctx, a, rowPrinter{func(r grade.Row) {
		r.Similar = similar[r.Submission]
		if rows.add(r); feedback != nil {
			feedbackErr = cmp.Or(feedbackErr, feedback.Write(ctx, r))
		}
		if len(r.Flags) > 0 && r.Verdict != job.Accepted && r.Verdict != "" {
			doubtful = append(doubtful, cmp.Or(r.Student.String(), r.Submission))
		}
	}, func() error {
		err := errors.Join(rows.close(), feedbackErr)
		if feedback != nil && err == nil {
			cli.Notify("wrote feedback to %s; tests that it shows: %d; tests that it hides: %d", g.reports.feedback, len(feedback.Open), len(feedback.Hidden))
		}
		if len(doubtful) > 0 {
			cli.Notify("read the notes of these, which failed after something was guessed or ignored: %s", escape.Text(strings.Join(doubtful, "; ")))
		}
		return err
	}}, func(batch job.ID) (err error) {
		similar, err = g.findCopies(ctx, a.Problem, batch, submissions, starter)
		return err
	})
}

// prepareComparison checks the flags of --similarity before anything is submitted, and returns the files that flag nobody.
func (g *gradeRun) prepareComparison(given map[string]string) ([]map[string]string, error) {
	dir, starter := g.reports.similarity, []map[string]string{given}
	if dir == "" && g.flags.Changed("starter") && g.reports.starter != "" {
		cli.Notify("--starter has no effect without --similarity")
	}
	if dir == "" {
		return nil, nil
	} else if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("--similarity: %w", err)
	}
	if g.reports.starter != "" {
		files, err := g.languages.ReadStarter(g.reports.starter)
		if starter = append(starter, files); err != nil {
			return nil, fmt.Errorf("--starter: %w", err)
		}
	}
	return starter, nil
}

// findCopies writes the report of --similarity, and returns the submissions that are like each one.
func (g *gradeRun) findCopies(ctx context.Context, problem string, batch job.ID, submissions []grade.Submission, starter []map[string]string) (map[string][]string, error) {
	dir := g.reports.similarity
	if dir == "" {
		return nil, nil
	}
	c, err := g.connect()
	if err != nil {
		return nil, fleetFailure(ctx, err)
	}
	labels := map[string]string{"similarity": problem, grade.ComparesLabel: batch.String()}
	shared := job.Job{Labels: labels, Priority: job.Priority(strings.ToLower(string(g.job.Priority)))}
	maps.Copy(shared.Labels, g.job.Labels)
	cli.Notify("comparing the submissions, on a worker that has the image of the runtime similarity")
	report, err := g.languages.FindCopies(ctx, c, shared, submissions, starter)
	if err != nil {
		return nil, fleetFailure(ctx, err)
	}
	cli.Notify("pairs that are alike: %d; see %s", report.Found, filepath.Join(dir, "index.html"))
	return report.Similar(), report.Write(dir)
}
