package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/grade"
	"github.com/sandtrail/sandtrail/job"
)

// unitFlags are the flags of `enqueue grade` that choose a framework and fix the list of unit tests.
type unitFlags struct {
	framework, reference string
	timeout              job.Duration
}

func (u *unitFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&u.framework, "framework", "", "with --harness, in place of --cmd: the `name` pytest or junit")
	flags.StringVar(&u.reference, "reference", "", "with --harness: the `path` of a solution, whose run fixes the list of tests")
	flags.Var(cli.Text{Into: (*grade.Seconds)(&u.timeout), Kind: "time"}, "test-timeout", "with --framework: CPU time for each test (default 5s)")
	_ = flags.SetAnnotation("reference", pathAnnotation, []string{"true"})
}

// given reports whether a flag that needs --harness was given.
func (*unitFlags) given(flags *pflag.FlagSet) bool {
	return slices.ContainsFunc([]string{"cmd", "framework", "reference", "test-timeout"}, flags.Changed)
}

func (g *gradeRun) checkUnitFlags() error {
	switch {
	case g.harness == "":
		return errors.New("--cmd, --framework, --reference and --test-timeout need --harness, the folder of unit tests")
	case g.units.framework == "" && g.job.Cmd == "":
		return errors.New("--harness needs --framework pytest, --framework junit or --cmd")
	case g.units.framework == "":
		return g.rejectFlags("--cmd; --time-limit bounds the whole command", "test-timeout")
	case g.units.reference == "":
		return errors.New("--framework needs --reference, a solution that passes every test: its run fixes the list of tests and the maximum score")
	}
	return g.rejectFlags("--framework", "cmd", "junit")
}

func (g *gradeRun) gradeUnitTests(ctx context.Context, paths []string) error {
	if err := cmp.Or(g.checkUnitFlags(), g.rejectFlags("--harness", append(problemFlagNames, "validator-flags", "stop-on-failure", "k", "summary")...)); err != nil {
		return err
	}
	h, err := grade.OpenHarness(g.harness, g.languages, g.job, grade.Framework{Name: strings.ToLower(g.units.framework), TestTimeout: g.units.timeout})
	if err != nil {
		return err
	}
	submissions, err := g.languages.Collect(paths, h.Job.Files)
	if err != nil {
		return err
	}
	if h.FileName = g.fileName; g.units.reference != "" {
		if err := g.listUnitTests(ctx, h); err != nil {
			return err
		}
	}
	return g.printWithReports(ctx, h.Assign(submissions), submissions, h.Job.Files)
}

// listUnitTests runs the reference solution, and fixes the harness's list of tests from its result.
func (g *gradeRun) listUnitTests(ctx context.Context, h *grade.Harness) error {
	j, err := h.ReferenceJob(g.units.reference)
	if err != nil {
		return err
	}
	c, err := g.connect()
	if err != nil {
		return fleetFailure(ctx, err)
	}
	result, err := grade.RunReference(ctx, c, j, g.regrade)
	if err != nil {
		return fleetFailure(ctx, err)
	}
	return h.FixTests(result)
}
