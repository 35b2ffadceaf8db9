package main

import (
	"cmp"
	"context"
	"errors"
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

// problemFlags say how to run a submission on inputs and answers.
type problemFlags struct {
	main, build, run string
	mainFor          map[string]string
	compileArgs      []string
	ignorePrompts    bool
}

var problemFlagNames = []string{"main", "main-for", "build", "run", "compile-arg", "ignore-prompts"}

func (g *gradeRun) addProblemFlags() {
	g.flags.StringVar(&g.problem.main, "main", "", "the `file` to run, in a submission of several")
	g.flags.Var(cli.Pairs{Into: &g.problem.mainFor}, "main-for", "the file to run for one student, as `STUDENT=FILE`; can be repeated")
	g.flags.StringVar(&g.problem.build, "build", "", "a bash `command` that builds each submission, such as make; needs --run")
	g.flags.StringVar(&g.problem.run, "run", "", "a bash `command` that starts each submission, such as ./calc")
	g.flags.StringArrayVar(&g.problem.compileArgs, "compile-arg", nil, "an `argument` for the compiler of each compiled submission; can be repeated")
	g.flags.BoolVar(&g.problem.ignorePrompts, "ignore-prompts", false, "do not count the text that a program prints to ask for input")
}

func (g *gradeRun) gradeProblem(ctx context.Context, name string, paths []string) error {
	if g.problem.build != "" && g.problem.run == "" {
		return errors.New("--build needs --run, the command that starts what was built")
	} else if g.problem.main != "" && g.problem.run != "" {
		return errors.New("--main does not go with --run, which names the program itself")
	}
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
	if err := grade.SetEntryPoints(submissions, g.problem.mainFor); err != nil {
		return fmt.Errorf("--main-for: %w", err)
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
	// The package's own submissions were timed without these, since they need none of them.
	p.CompileArgs = g.problem.compileArgs
	p.Main, p.Build, p.Run, p.IgnorePrompts = g.problem.main, g.problem.build, g.problem.run, g.problem.ignorePrompts
	assignment := p.Assign(submissions)
	assignment.Timed = timed
	if err := g.printWithReports(ctx, assignment, submissions, p.Included()); err != nil {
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
