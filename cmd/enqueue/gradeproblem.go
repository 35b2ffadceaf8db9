package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/grade"
	"github.com/sandtrail/sandtrail/internal/lib/escape"
	"github.com/sandtrail/sandtrail/job"
)

// calibrationLimit is the CPU time that a package's submissions get while a time limit is inferred from them.
const calibrationLimit = job.Duration(time.Minute)

func (g *gradeRun) gradeProblem(ctx context.Context, name string, paths []string) error {
	p, err := grade.OpenProblem(name, g.languages, strings.Fields(g.validatorFlags))
	if err = cmp.Or(g.rejectFlags("a problem's tests", "junit", "file-name", "k", "summary"), err); err != nil {
		return err
	}
	for _, note := range p.Notes {
		cli.Notify("%s", escape.Text(note))
	}
	submissions := p.Examples
	if len(paths) > 0 {
		submissions, err = p.Collect(paths)
	} else if len(submissions) == 0 {
		err = fmt.Errorf("%s has no submissions of its own; name some after it", name)
	}
	if err != nil {
		return err
	}
	limits := &p.Job.Limits
	limits.CPU, limits.Memory = cmp.Or(g.job.Limits.CPU, limits.CPU), cmp.Or(g.job.Limits.Memory, limits.Memory)
	var timed []grade.Row
	if limits.CPU == 0 {
		if timed, err = g.timeExamples(ctx, p); err != nil {
			return err
		}
		limits.CPU = inferTimeLimit(p, timed)
	}
	p.Job.Checker.StopOnFailure = g.stop
	assignment := p.Assign(submissions)
	assignment.Timed = timed
	if err := g.print(ctx, assignment, g.newRowPrinter()); err != nil {
		return err
	}
	if at := slices.IndexFunc(timed, func(r grade.Row) bool { return r.Verdict == job.JudgeError }); at >= 0 {
		return &cli.ExitError{Code: 1, Err: fmt.Errorf("the time limit may be too low, since timing %s was JE; run the command again", timed[at].Submission)}
	}
	return nil
}

// timeExamples grades the package's submissions that may not time out, under calibrationLimit.
func (g *gradeRun) timeExamples(ctx context.Context, p *grade.Problem) (timed []grade.Row, err error) {
	for i, timing := range p.Timings() {
		if i == 0 {
			cli.Notify("timing the package's submissions that may not time out")
		}
		timing.Shared.Limits.CPU = calibrationLimit
		if err := g.grade(ctx, timing, func(r grade.Row) { timed = append(timed, r) }); err != nil {
			return nil, err
		}
	}
	return timed, nil
}

// inferTimeLimit derives a time limit from the slowest of the timed submissions.
func inferTimeLimit(p *grade.Problem, timed []grade.Row) job.Duration {
	var slowest grade.Row
	for _, r := range timed {
		if r.BoundsTimeLimit() && r.Slowest() >= slowest.Slowest() {
			slowest = r
		}
	}
	if slowest.Verdict == "" {
		cli.Notify("time limit: %v of CPU for each test, the default; --time-limit sets another", grade.DefaultTimeLimit)
		return grade.DefaultTimeLimit
	}
	took := time.Duration(slowest.Slowest()) * time.Millisecond
	cli.Notify("time limit: %v of CPU for each test, inferred from the %v of %s", p.TimeLimitFor(took), took, escape.Text(slowest.Submission))
	return p.TimeLimitFor(took)
}
