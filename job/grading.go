package job

import (
	"fmt"
	"strconv"
)

// MaxTests and MaxTestData bound a job's tests, apart from MaxInput.
const (
	MaxTests    = 10000
	MaxTestData = 512 * MiB

	maxScore  = 1e15
	maxGroups = 2 * MaxTests
	maxPasses = 1000
	// maxTestFiles bounds the files of all tests together.
	maxTestFiles = 10 * MaxTests
	// maxGradingEntries bounds the args and checker_args of all tests and the requires of all groups together.
	maxGradingEntries = 1_000_000
)

// Test is one run of a job's program, from a clean state. Stdin, Expected and Files may hold any bytes.
type Test struct {
	// Name defaults to the test's number, counted from 1.
	Name     string `json:"name,omitempty"`
	Stdin    string `json:"-"`
	Expected string `json:"-"`
	// StdinBlob and ExpectedBlob stand in place of Stdin and Expected.
	StdinBlob    *Blob `json:"stdin_blob,omitempty"`
	ExpectedBlob *Blob `json:"expected_blob,omitempty"`
	// Files exist for this test only, and replace the job's files of the same paths. FileBlobs are further ones.
	Files     map[string]string `json:"-"`
	FileBlobs map[string]Blob   `json:"file_blobs,omitempty"`
	// Hidden leaves everything of this test out of the result, but for its name, its verdict and its score.
	Hidden bool `json:"hidden,omitempty"`
	// Score is what passing is worth. It defaults to 1.
	Score *float64 `json:"score,omitempty"`
	// Scoring says which scores a custom validator may give. Without it, the validator may give any or none.
	Scoring Scoring `json:"scoring,omitempty"`
	Group   string  `json:"group,omitempty"`
	// Args are appended to the job's Args.
	Args []string `json:"args,omitempty"`
	// CheckerArgs are appended to a custom validator's Args. For the default validator they are flags, as in
	// Checker.With.
	CheckerArgs []string `json:"checker_args,omitempty"`
}

// Scoring restricts the score that a custom validator gives a test. Breaking it is a JudgeError.
type Scoring string

// The kinds of scoring.
const (
	ScoringPassFail  Scoring = "pass-fail" // The validator gives no score.
	ScoringBounded   Scoring = "bounded"   // It may give one, up to the test's Score.
	ScoringUnbounded Scoring = "unbounded" // It must give one.
)

// Group scores some tests together. A group named a/b is a member of the group a, if there is one.
type Group struct {
	Rule Rule `json:"rule,omitempty"`
	// Score is the group's score under RuleAll, and is invalid with other rules. It defaults to the sum over the
	// members.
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
	// FloatTolerance sets both the absolute and the relative tolerance. A number within either one is accepted.
	FloatTolerance         *float64 `json:"float_tolerance,omitempty"`
	FloatAbsoluteTolerance *float64 `json:"float_absolute_tolerance,omitempty"`
	FloatRelativeTolerance *float64 `json:"float_relative_tolerance,omitempty"`

	// Program replaces the default validator. If Interactive, it talks with the job's program.
	Program     *Validator `json:"program,omitempty"`
	Interactive bool       `json:"interactive,omitempty"`
	// Passes is how often the program may run for one test. Program asks for a further pass by writing nextpass.in.
	Passes int `json:"passes,omitempty"`
	// OutputFile is a path under /sandbox. The file that the program leaves there is judged in place of its standard output.
	OutputFile string `json:"output_file,omitempty"`
	// JUnit is a glob for the reports that the job writes, whose test cases stand in place of Tests.
	JUnit string `json:"junit,omitempty"`
	// StdoutReport is like JUnit, but the report is the job's standard output, with a line of JSON for each test. A test
	// runner can keep that stream from the code under test, which it cannot do with a file.
	StdoutReport  bool `json:"stdout_report,omitempty"`
	StopOnFailure bool `json:"stop_on_failure,omitempty"`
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

// Grade is the result of a job's tests.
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

// TestResult is the result of one test.
type TestResult struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	Score   float64 `json:"score"`
	Usage   *Usage  `json:"usage,omitempty"`
	Message string  `json:"message,omitempty"`
	// Stdout and Stderr are the start of what a failed test's program wrote, as text. Only the first hundred or so
	// failures have them, and none of a job with secrets.
	Stdout string `json:"stdout,omitempty"`
	Stderr string `json:"stderr,omitempty"`
	Hidden bool   `json:"hidden,omitempty"`
}

// Graded reports whether the job ends with a verdict.
func (j Job) Graded() bool { return len(j.Tests) > 0 || j.SameTests || j.Checker.HasReport() }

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
