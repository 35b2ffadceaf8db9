package job

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// MaxTests and MaxTestData bound a job's tests, apart from MaxInput.
const (
	MaxTests    = 10000
	MaxTestData = 512 * MiB

	maxScore = 1e15
)

// Test is one run of a job's program, from a clean state. Stdin and Expected may hold any bytes.
type Test struct {
	// Name defaults to the test's number, counted from 1.
	Name     string `json:"name,omitempty"`
	Stdin    string `json:"-"`
	Expected string `json:"-"`
	// Score is what passing is worth. It defaults to 1.
	Score *float64 `json:"score,omitempty"`
	Group string   `json:"group,omitempty"`
	// Args follow the job's own.
	Args []string `json:"args,omitempty"`
	// CheckerArgs follow a custom validator's own, or are flags for the default one, as Checker.With takes them.
	CheckerArgs []string `json:"checker_args,omitempty"`
}

// Group scores some tests together. A group named a/b is a member of the group a, if there is one.
type Group struct {
	Rule Rule `json:"rule,omitempty"`
	// Score goes with RuleAll. It defaults to the sum over the members.
	Score *float64 `json:"score,omitempty"`
	// Requires names earlier groups. Unless all their tests passed, this group's are not run.
	Requires []string `json:"requires,omitempty"`
	// StopOnFailure leaves out the group's tests after one that fails.
	StopOnFailure bool `json:"stop_on_failure,omitempty"`
}

// Rule makes a group's score from those of its members.
type Rule string

// The rules. RuleSum is the default; RuleAll gives nothing unless every test passes.
const (
	RuleSum  Rule = "sum"
	RuleMin  Rule = "min"
	RuleMax  Rule = "max"
	RuleMean Rule = "mean"
	RuleAll  Rule = "all"
)

// Checker says how output is judged. Its zero value compares words, ignoring ASCII case.
type Checker struct {
	CaseSensitive        bool `json:"case_sensitive,omitempty"`
	SpaceChangeSensitive bool `json:"space_change_sensitive,omitempty"`
	// FloatTolerance stands for both of the next two. A number within either is accepted.
	FloatTolerance         *float64 `json:"float_tolerance,omitempty"`
	FloatAbsoluteTolerance *float64 `json:"float_absolute_tolerance,omitempty"`
	FloatRelativeTolerance *float64 `json:"float_relative_tolerance,omitempty"`

	// Program replaces the default validator. If Interactive, it talks with the job's program.
	Program     *Validator `json:"program,omitempty"`
	Interactive bool       `json:"interactive,omitempty"`
	// JUnit is a glob for the reports that the job writes, whose test cases stand in place of Tests.
	JUnit         string `json:"junit,omitempty"`
	StopOnFailure bool   `json:"stop_on_failure,omitempty"`
}

// Validator is a program that is called with an input file, an answer file, a folder for feedback and Args.
// It exits with 42 to accept the output on its standard input, or 43 to reject it.
type Validator struct {
	Runtime string `json:"runtime"`
	// Without Code, the program is in Files: scripts named build and run, or sources of the runtime's.
	Code   string            `json:"-"`
	Files  map[string]string `json:"-"`
	Args   []string          `json:"args,omitempty"`
	Limits Limits            `json:"limits,omitzero"`
}

// Verdict is the judgement of a test, or of a job's first test that was not accepted.
type Verdict string

// The verdicts.
const (
	Accepted            Verdict = "AC"
	WrongAnswer         Verdict = "WA"
	TimeLimitExceeded   Verdict = "TLE"
	MemoryLimitExceeded Verdict = "MLE"
	OutputLimitExceeded Verdict = "OLE"
	RunTimeError        Verdict = "RTE"
	CompileError        Verdict = "CE"
	JudgeError          Verdict = "JE" // the fault of Sandtrail or of a validator
)

// Grade is what came of a job's tests.
type Grade struct {
	Verdict Verdict  `json:"verdict,omitempty"`
	Score   *float64 `json:"score,omitempty"`
	// MaxScore is what passing every test gives. It is not known where a validator sets scores.
	MaxScore *float64 `json:"max_score,omitempty"`
	// Tests lists those that were run.
	Tests []TestResult `json:"tests,omitempty"`
	// CheckerImageDigest is the image on which a custom validator ran.
	CheckerImageDigest string `json:"checker_image_digest,omitempty"`
}

// TestResult is what came of one test.
type TestResult struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	Score   float64 `json:"score"`
	Usage   *Usage  `json:"usage,omitempty"`
	Message string  `json:"message,omitempty"`
}

// Graded reports whether the job ends with a verdict.
func (j Job) Graded() bool { return len(j.Tests) > 0 || j.SameTests || j.Checker.JUnit != "" }

// With adds flags of the default validator, spelled as in problem packages: "float_tolerance", "1e-6".
func (c Checker) With(flags []string) (Checker, error) {
	tolerances := map[string][]**float64{
		"float_absolute_tolerance": {&c.FloatAbsoluteTolerance},
		"float_relative_tolerance": {&c.FloatRelativeTolerance},
		"float_tolerance":          {&c.FloatAbsoluteTolerance, &c.FloatRelativeTolerance},
	}
	for ; len(flags) > 0; flags = flags[1:] {
		switch flag := flags[0]; {
		case flag == "case_sensitive":
			c.CaseSensitive = true
		case flag == "space_change_sensitive":
			c.SpaceChangeSensitive = true
		case tolerances[flag] == nil:
			return c, fmt.Errorf("%.70q is not a flag of the default validator", flag)
		case len(flags) == 1:
			return c, fmt.Errorf("%s needs a number after it", flag)
		default:
			flags = flags[1:]
			value, err := strconv.ParseFloat(flags[0], 64)
			if err != nil || validateAmount("", &value) != nil {
				return c, fmt.Errorf("%s needs a number that is not negative, not %.40q", flag, flags[0])
			}
			for _, field := range tolerances[flag] {
				*field = &value
			}
		}
	}
	return c, nil
}

func (j Job) validateGrading() error {
	c, tested := j.Checker, len(j.Tests) > 0 || j.SameTests
	flagged := c.CaseSensitive || c.SpaceChangeSensitive || cmp.Or(c.FloatTolerance, c.FloatAbsoluteTolerance, c.FloatRelativeTolerance) != nil
	switch {
	case j.SameTests && (j.Tests != nil || j.Groups != nil || c != Checker{}):
		return invalid("same_tests", "stands for tests, groups and checker; leave those out")
	case j.Tests != nil && len(j.Tests) == 0:
		return invalid("tests", "is empty; leave it out to run the code without tests")
	case c.JUnit != "" && (tested || c != Checker{JUnit: c.JUnit}):
		return invalid("checker.junit", "stands in place of tests and of the checker's other fields")
	case !j.Graded() && c != Checker{}:
		return invalid("checker", "goes with tests")
	case !tested && len(j.Groups) > 0:
		return invalid("groups", "goes with tests")
	case j.Graded() && j.Workspace != "":
		return invalid("workspace", "a graded job starts clean, so it cannot be in a workspace")
	case tested && j.Stdin != "":
		return invalid("stdin", "each of the tests has its own")
	case tested && len(j.Outputs) > 0:
		return invalid("outputs", "a job with tests keeps no files")
	case c.Interactive && c.Program == nil:
		return invalid("checker.interactive", "needs checker.program")
	case c.Program != nil && flagged:
		return invalid("checker.program", "takes args, not the default validator's flags")
	case c.JUnit != "":
		return renamed(Job{Outputs: []string{c.JUnit}}.validateOutputs(), func(string) string { return "checker.junit" })
	}
	return cmp.Or(
		validateAmount("checker.float_tolerance", c.FloatTolerance),
		validateAmount("checker.float_absolute_tolerance", c.FloatAbsoluteTolerance),
		validateAmount("checker.float_relative_tolerance", c.FloatRelativeTolerance),
		c.Program.validate(), j.validateTests(), j.validateGroups(),
	)
}

// renamed moves a *FieldError of one part of a job to another.
func renamed(err error, rename func(field string) string) error {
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
	return renamed(asJob.Validate(), func(field string) string { return "checker.program." + field })
}

func (j Job) validateTests() error {
	var size Size
	for i, t := range j.Tests {
		size += Size(len(t.Stdin) + len(t.Expected))
		err := cmp.Or(validateText("name", t.Name, maxPath), validateText("group", t.Group, maxPath), validateAmount("score", t.Score))
		if err == nil && t.Args != nil {
			err = Job{Args: slices.Concat(j.Args, t.Args), Env: j.Env, Secrets: j.Secrets}.validateArguments()
		}
		if err == nil && t.CheckerArgs != nil {
			err = renamed(Job{Args: t.CheckerArgs}.validateArguments(), func(field string) string { return "checker_" + field })
			if _, unknown := j.Checker.With(t.CheckerArgs); unknown != nil && j.Checker.Program == nil {
				err = invalid("checker_args", "%v", unknown)
			}
		}
		if err != nil {
			return renamed(err, func(field string) string { return fmt.Sprintf("tests[%d].%s", i, field) })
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
		g, field := j.Groups[name], member("groups", name)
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
