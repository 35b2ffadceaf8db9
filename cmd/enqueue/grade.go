package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/grade"
	"github.com/sandtrail/sandtrail/internal/lib/escape"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/job"
)

// calibrationLimit is the CPU time that a package's submissions get while a time limit is inferred from them.
const calibrationLimit = job.Duration(time.Minute)

// gradeRun holds the flags and state of one `enqueue grade` command.
type gradeRun struct {
	flags *pflag.FlagSet
	// job has what the flags set for every job.
	job                               job.Job
	harness, fileName, validatorFlags string
	ks                                []int
	regrade, csv, json, summary, stop bool

	languages grade.Languages
	connect   func() (*client.Client, error)
}

func gradeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "grade PROBLEM [SUBMISSION...]",
		Short: "Grade submissions, and print a gradebook",
		Long: `Grade submissions, one job for each, and print a gradebook.

PROBLEM is a folder of NAME.in files with NAME.ans or NAME.out, a Kattis/ICPC package (a folder or a
zip), or a file of HumanEval, EvalPlus, MBPP, APPS or LiveCodeBench. With --harness there is no PROBLEM.

A SUBMISSION is a file, a folder of several, a folder or zip of a whole class, or JSON Lines of
samples. With none, a package's own are graded against their labels.

Run again, it grades only what changed or was JE. The exit code is 1 if a JE remains or a label was
not borne out, and 2 for bad input.`,
		Example: `  enqueue grade tests/ submissions.zip --csv > gradebook.csv
  enqueue grade --harness tests/ --cmd 'pytest --junitxml report.xml' submissions/*
  enqueue grade HumanEvalPlus.jsonl.gz samples.jsonl --summary`,
		Args: cobra.MinimumNArgs(1), Annotations: cli.FailsWith(exitBadInput),
	}
	g := &gradeRun{flags: command.Flags()}
	flags, j := g.flags, &g.job
	flags.SortFlags = false
	flags.BoolVar(&g.csv, "csv", false, "print CSV for a spreadsheet")
	flags.BoolVar(&g.json, "json", false, "print a line of JSON for each submission")
	flags.Var(cli.Text{Into: (*grade.Seconds)(&j.Limits.CPU), Kind: "time"}, "time-limit", "CPU time for each test, in place of the problem's")
	flags.Var(cli.Text{Into: &j.Limits.Memory, Kind: "size"}, "memory", "memory limit, in place of the problem's")
	flags.StringVar(&g.validatorFlags, "validator-flags", "", "further `flags` for the validator, such as 'float_tolerance 1e-6'")
	flags.BoolVar(&g.stop, "stop-on-failure", false, "run no more of a submission's tests once one fails")
	flags.StringVarP(&g.languages.Preferred, "runtime", "r", "", "`name` of the runtime for its language's files, such as python-warm or deno")
	flags.BoolVar(&g.regrade, "regrade", false, "grade all again, also what has a result")
	flags.Var(cli.Pairs{Into: &j.Labels}, "label", "a label for every job; can be repeated")
	flags.StringVar((*string)(&j.Priority), "priority", "", "high, normal or low (default low)")
	flags.StringVar(&j.Image, "image", "", "an `image` in place of the runtime's")
	flags.StringSliceVar(&j.Packages, "packages", nil, "`names` of packages for the runtime's installer")
	flags.StringVar(&g.harness, "harness", "", "a `folder` of unit tests, laid over each submission")
	flags.StringVar(&j.Cmd, "cmd", "", "with --harness: the bash `command` that writes a JUnit report")
	flags.StringVar(&j.Checker.JUnit, "junit", "**/*.xml", "with --harness: a `glob` for the reports")
	flags.StringVar(&g.fileName, "file-name", "", "with --harness: the `name` under which a submission of one file is saved")
	flags.IntSliceVar(&g.ks, "k", []int{1, 10, 100}, "with samples: the `values` of k for pass@k")
	flags.BoolVar(&g.summary, "summary", false, "with samples: print only pass@k")
	command.MarkFlagsMutuallyExclusive("csv", "json")
	command.MarkFlagsMutuallyExclusive("csv", "summary")
	command.MarkFlagsRequiredTogether("harness", "cmd")
	command.RunE = cli.Run(g.run)
	return command
}

func (g *gradeRun) run(ctx context.Context, s *settings.Settings, args []string) error {
	g.languages.Runtimes, g.languages.Preferred = s.Runtimes, strings.ToLower(g.languages.Preferred)
	if _, known := s.Runtimes[g.languages.Preferred]; !known && g.languages.Preferred != "" {
		return fmt.Errorf("there is no runtime %q; there are %s", g.languages.Preferred, strings.Join(slices.Sorted(maps.Keys(s.Runtimes)), ", "))
	}
	// The connection is made only when needed, so that bad input is reported even without a fleet.
	var c *client.Client
	g.connect = func() (_ *client.Client, err error) {
		if c == nil {
			c, err = connect(ctx, s)
		}
		return c, err
	}
	defer func() {
		if c != nil {
			_ = c.Close()
		}
	}()
	switch {
	case g.harness != "":
		return g.gradeUnitTests(ctx, args)
	case grade.IsTaskFile(args[0]):
		return g.gradeSamples(ctx, args[0], args[1:])
	}
	return g.gradeProblem(ctx, args[0], args[1:])
}

// rejectFlags returns an error if any of the named flags was given. with names the mode that they do not apply to.
func (g *gradeRun) rejectFlags(with string, names ...string) error {
	if at := slices.IndexFunc(names, g.flags.Changed); at >= 0 {
		return fmt.Errorf("--%s does not go with %s", names[at], with)
	}
	return nil
}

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
