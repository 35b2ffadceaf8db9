package job

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

func (j Job) validateGrading() error {
	c, tested := j.Checker, len(j.Tests) > 0 || j.SameTests
	flagged := c.CaseSensitive || c.SpaceChangeSensitive || cmp.Or(c.FloatTolerance, c.FloatAbsoluteTolerance, c.FloatRelativeTolerance) != nil
	if err := j.validateTestCases(); err != nil {
		return err
	}
	switch {
	case j.SameTests && (j.Tests != nil || j.Groups != nil || c != Checker{}):
		return invalid("same_tests", "stands for tests, groups and checker; leave those out")
	case j.Tests != nil && len(j.Tests) == 0:
		return invalid("tests", "is empty; leave it out to run the code without tests")
	case c.JUnit != "" && (tested || c != Checker{JUnit: c.JUnit}):
		return invalid("checker.junit", "stands in place of tests and of the checker's other fields")
	case c.StdoutReport && (tested || c != Checker{StdoutReport: true}):
		return invalid("checker.stdout_report", "stands in place of tests and of the checker's other fields")
	case c.StdoutReport && j.MergeStderr:
		return invalid("checker.stdout_report", "needs standard output to itself, so it does not go with merge_stderr")
	case !j.Graded() && c != Checker{}:
		return invalid("checker", "goes with tests")
	case !tested && len(j.Groups) > 0:
		return invalid("groups", "goes with tests")
	case j.Graded() && j.Workspace != "":
		return invalid("workspace", "a graded job starts clean, so it cannot be in a workspace")
	case tested && (j.Stdin != "" || j.StdinBlob != nil && j.StdinBlob.Size > 0):
		return invalid("stdin", "each of the tests has its own")
	case tested && len(j.Outputs) > 0:
		return invalid("outputs", "a job with tests keeps no files")
	case c.Interactive && c.Program == nil:
		return invalid("checker.interactive", "needs checker.program")
	case c.Passes != 0 && c.Program == nil:
		return invalid("checker.passes", "needs checker.program")
	case c.OutputFile != "" && c.Interactive:
		return invalid("checker.output_file", "an interactive validator reads the program's standard output")
	case c.Program != nil && flagged:
		return invalid("checker.program", "takes args, not the default validator's flags")
	case c.JUnit != "":
		return renameField(Job{Outputs: []string{c.JUnit}}.validateOutputs(), func(string) string { return "checker.junit" })
	}
	return cmp.Or(
		validateAmount("checker.float_tolerance", c.FloatTolerance),
		validateAmount("checker.float_absolute_tolerance", c.FloatAbsoluteTolerance),
		validateAmount("checker.float_relative_tolerance", c.FloatRelativeTolerance),
		within("checker.passes", c.Passes, 1, maxPasses), validateOutputFile(c.OutputFile),
		c.Program.validate(), j.validateTests(), j.validateGroups(), j.validateGradingEntries(),
	)
}

func validateOutputFile(name string) error {
	if name == "" {
		return nil
	}
	return renameField(Job{Files: map[string]string{name: ""}}.validateFiles(), func(string) string { return "checker.output_file" })
}

func (j Job) validateGradingEntries() error {
	if len(j.Groups) > maxGroups {
		return invalid("groups", "there are %d; the limit is %d", len(j.Groups), maxGroups)
	}
	var entries, files int
	for name, g := range j.Groups {
		if entries += len(g.Requires); len(g.Requires) > maxGroups {
			return invalid(fieldPath("groups", name)+".requires", "there are %d; the limit is %d", len(g.Requires), maxGroups)
		}
	}
	for _, t := range j.Tests {
		entries, files = entries+len(t.Args)+len(t.CheckerArgs), files+len(t.Files)+len(t.FileBlobs)
	}
	if files > maxTestFiles {
		return invalid("tests", "they have %d files; the limit is %d", files, maxTestFiles)
	}
	if entries > maxGradingEntries {
		return invalid("tests", "their args and checker_args and the groups' requires have %d entries; the limit is %d", entries, maxGradingEntries)
	}
	return nil
}

// renameField rewrites the field's name in a *FieldError, for checks that are reused on another part of a job.
func renameField(err error, rename func(field string) string) error {
	if wrong, ok := err.(*FieldError); ok { //nolint:errorlint // Validation wraps nothing.
		return &FieldError{Field: strings.TrimSuffix(rename(wrong.Field), "."), Reason: wrong.Reason}
	}
	return err
}

func (v *Validator) validate() error {
	if v == nil {
		return nil
	} else if v.Code == "" && len(v.Files) == 0 {
		return invalid("checker.program", "give code or files")
	}
	asJob := Job{Runtime: v.Runtime, Code: v.Code, Files: v.Files, Args: v.Args, Limits: v.Limits}
	return renameField(asJob.Validate(), func(field string) string { return "checker.program." + field })
}

func (j Job) validateTests() error {
	size, jobArguments := Size(0), j.argumentsSize()
	for i, t := range j.Tests {
		input, inputErr := validateContent("stdin", t.Stdin, t.StdinBlob)
		answer, answerErr := validateContent("expected", t.Expected, t.ExpectedBlob)
		size += input + answer
		err := cmp.Or(inputErr, answerErr, validateText("name", t.Name, maxPath), validateText("group", t.Group, maxPath), validateAmount("score", t.Score))
		if err == nil && t.Scoring != "" {
			err = oneOf("scoring", t.Scoring, ScoringPassFail, ScoringBounded, ScoringUnbounded)
			if t.Scoring == ScoringUnbounded && j.Checker.Program == nil {
				err = invalid("scoring", "%q needs checker.program", t.Scoring)
			}
		}
		if err == nil && len(t.Files)+len(t.FileBlobs) > 0 {
			asJob := Job{Files: t.Files, FileBlobs: t.FileBlobs}
			size, err = size+asJob.FileData(), cmp.Or(asJob.validateBlobs(), asJob.validateFiles())
		}
		if err == nil && t.Args != nil {
			err = validateArgs("args", t.Args, jobArguments)
		}
		if err == nil && t.CheckerArgs != nil {
			err = validateArgs("checker_args", t.CheckerArgs, 0)
			if _, unknown := j.Checker.With(t.CheckerArgs); unknown != nil && j.Checker.Program == nil {
				err = invalid("checker_args", "%v", unknown)
			}
		}
		if err != nil {
			return renameField(err, func(field string) string { return fmt.Sprintf("tests[%d].%s", i, field) })
		}
	}
	if len(j.Tests) > MaxTests || size > MaxTestData {
		return invalid("tests", "there are %d, of %d bytes; the limit is %d, of %v", len(j.Tests), size, MaxTests, MaxTestData)
	}
	return nil
}

func (j Job) validateGroups() error {
	// The positions of the first and the last test of each group.
	first, last := map[string]int{}, map[string]int{}
	for i, t := range j.Tests {
		for name := t.Group; name != ""; name = name[:max(strings.LastIndexByte(name, '/'), 0)] {
			if _, seen := first[name]; !seen {
				first[name] = i
			}
			last[name] = i
		}
	}
	for _, name := range slices.Sorted(maps.Keys(j.Groups)) {
		g, field := j.Groups[name], fieldPath("groups", name)
		if _, used := first[name]; !used {
			return invalid(field, "no test is in this group")
		} else if g.Score != nil && g.Rule != RuleAll {
			return invalid(field+".score", "goes with the rule %q", RuleAll)
		}
		for _, required := range g.Requires {
			if end, used := last[required]; !used || end >= first[name] {
				return invalid(field+".requires", "%.70q is not a group whose tests all come earlier", required)
			}
		}
		if err := cmp.Or(oneOf(field+".rule", g.Rule, RuleSum, RuleMin, RuleMax, RuleMean, RuleAll), validateAmount(field+".score", g.Score)); err != nil {
			return err
		}
	}
	return nil
}

func validateAmount(field string, value *float64) error {
	if value != nil && (math.IsNaN(*value) || *value < 0 || *value > maxScore) {
		return invalid(field, "must be from 0 to %g, not %g", maxScore, *value)
	}
	return nil
}
