package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/grade"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/job"
)

// gradeRun holds the flags and state of one `enqueue grade` command.
type gradeRun struct {
	flags *pflag.FlagSet
	// job has what the flags set for every job.
	job                               job.Job
	harness, fileName, validatorFlags string
	problem                           problemFlags
	reports                           reportFlags
	ks                                []int
	regrade, csv, json, summary, stop bool

	course    courseRun
	units     unitFlags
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

A SUBMISSION is a file, a folder of several, a folder or zip of a whole class (such as a course
system's download), or JSON Lines of samples. With none, a package's own are graded against their labels.

Run again, it grades only what changed or was JE. The exit code is 1 if a JE remains or a label was
not borne out, and 2 for bad input.`,
		Example: `  enqueue grade tests/ submissions.zip --csv > gradebook.csv
  enqueue grade tests/ submissions.zip --roster roster.csv --upload upload.csv --column HW1 --feedback feedback/
  enqueue grade --harness tests/ --framework pytest --reference solution/ submissions/*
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
	g.addProblemFlags()
	g.addReportFlags()
	command.MarkFlagsMutuallyExclusive("csv", "json")
	command.MarkFlagsMutuallyExclusive("csv", "summary")
	g.units.register(command)
	command.RunE = cli.Run(g.run)
	g.addCourseFlags(command)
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
	case g.harness != "" || g.units.given(g.flags):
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
