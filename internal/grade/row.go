package grade

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/internal/grade/course"
	"github.com/sandtrail/sandtrail/job"
)

// Row is a line of the gradebook.
type Row struct {
	Submission string `json:"submission"`
	Task       string `json:"task_id,omitempty"`
	// Skipped says why there is no verdict.
	Skipped       string           `json:"skipped,omitempty"`
	Verdict       job.Verdict      `json:"verdict,omitempty"`
	Score         *float64         `json:"score,omitempty"`
	MaxScore      *float64         `json:"max_score,omitempty"`
	ID            job.ID           `json:"id,omitzero"`
	Message       string           `json:"message,omitempty"`
	CompileOutput string           `json:"compile_output,omitempty"`
	CodeSHA256    string           `json:"code_sha256,omitempty"`
	IdenticalTo   string           `json:"identical_to,omitempty"`
	Tests         []job.TestResult `json:"tests,omitzero"`
	// Entry is the file that was run.
	Entry string `json:"entry,omitempty"`
	// Similar names the other submissions that are like this one.
	Similar []string `json:"similar,omitempty"`
	// Flags tell the teacher of what was ignored or guessed, in a sentence each. They may name hidden tests.
	Flags []string `json:"flags,omitempty"`
	// CPULimit is the limit for each test that the job asked for. A job that was timed to infer the problem's limit
	// had a wider one.
	CPULimit job.Duration `json:"cpu_limit,omitempty"`
	// Expected is the label of an example submission, and AsExpected says whether its result matches.
	Expected   string `json:"expected,omitempty"`
	AsExpected *bool  `json:"as_expected,omitempty"`
	// BasePassed and PlusPassed are set for an EvalPlus sample. Passing the plus tests includes the base tests.
	BasePassed *bool `json:"base_passed,omitempty"`
	PlusPassed *bool `json:"plus_passed,omitempty"`

	// Student is known from a course system's download, or from the roster.
	Student course.Student `json:"student,omitzero"`
	Late    bool           `json:"late,omitempty"`
	// Missing says that a student on the roster handed in nothing. Skipped is then set too.
	Missing bool `json:"missing,omitempty"`
	// Score stays as the tests gave it. With Adjustments, AdjustedPercent is the grade that counts, unless there is
	// none; AdjustedScore is the same out of MaxScore, if that is known.
	Adjustments     course.Adjustments `json:"adjustments,omitempty"`
	AdjustedScore   *float64           `json:"adjusted_score,omitempty"`
	AdjustedPercent *float64           `json:"adjusted_percent,omitempty"`

	work course.Work
	// recordedAs is the student in the labels of the row's records. It agrees with the labels of the grading job.
	recordedAs course.Student
	// downloadName is the student's name before the roster was read.
	downloadName string
	// key is the idempotency key of the row's job.
	key string
	// unwanted says that the run is for another student only.
	unwanted bool

	expectation expectation
	scoreLimit  *float64
	usage       job.Usage
	program     string
	finish      func(*Row, job.Result)
	// hidden has the names of the unit tests whose messages a student must not see.
	hidden map[string]bool
}

func (r *Row) fill(result job.Result) {
	r.Verdict, r.Score, r.MaxScore, r.Message = result.Verdict, result.Score, result.MaxScore, result.Message
	r.Tests = append([]job.TestResult{}, result.Tests...)
	if !hasValidVerdict(result.Grade) {
		r.Verdict, r.Score = job.JudgeError, nil
		if at := slices.IndexFunc(r.Tests, isJudgeError); at >= 0 {
			r.Message = fmt.Sprintf("test %s: %s", r.Tests[at].Name, r.Tests[at].Message)
		}
		return
	}
	if r.scoreLimit != nil && r.Score != nil && *r.Score > *r.scoreLimit*(1+1e-9) {
		r.Verdict, r.Score, r.Message = job.JudgeError, nil, fmt.Sprintf("the score of %g is above the problem's max_score of %g", *r.Score, *r.scoreLimit)
		return
	}
	r.Flags = slices.Concat(r.Flags, r.expectation.unmetDetails(result.Grade))
	if r.AsExpected = r.expectation.met(result.Grade); r.Verdict == job.CompileError {
		r.CompileOutput = result.CompileOutput
		r.Message = cmp.Or(firstCompilerError(r.CompileOutput), r.Message)
	}
	if result.Usage != nil {
		r.usage = *result.Usage
	}
}

// Slowest is the most CPU time that one test took, in milliseconds.
func (r Row) Slowest() (limit int64) {
	if len(r.Tests) == 0 {
		return r.usage.CPUMS
	}
	for _, t := range r.Tests {
		limit = max(limit, cmp.Or(t.Usage, &r.usage).CPUMS)
	}
	return limit
}

// passesWithin reports whether the row was accepted, and no test came up to a CPU limit or its wall limit.
func (r Row) passesWithin(cpu job.Duration) bool {
	cpuMS, wallMS := time.Duration(cpu).Milliseconds(), time.Duration(job.GradedWall(cpu)).Milliseconds()
	return r.Verdict == job.Accepted && !slices.ContainsFunc(r.Tests, func(t job.TestResult) bool {
		return t.Usage == nil || t.Usage.CPUMS >= cpuMS || t.Usage.WallMS >= wallMS
	})
}

// Mislabelled reports whether an example submission got another result than its folder's name says.
func (r Row) Mislabelled() bool { return r.AsExpected != nil && !*r.AsExpected }

func (r Row) passed() (n int) {
	for _, t := range r.Tests {
		if t.Verdict == job.Accepted {
			n++
		}
	}
	return n
}

func (r Row) note() string {
	remark := strings.Trim(cmp.Or(r.Skipped, r.Message)+"; "+strings.Join(r.Flags, "; "), "; ")
	if r.Mislabelled() {
		return strings.TrimSuffix("NOT "+r.Expected+" as labelled; "+remark, "; ")
	}
	return remark
}

// Outcome is the verdict, or else "missing" or "skipped".
func (r Row) Outcome() string {
	if r.Missing {
		return "missing"
	}
	return cmp.Or(string(r.Verdict), "skipped")
}

func formatScore(value *float64) string {
	if value == nil {
		return ""
	}
	return strconv.FormatFloat(*value, 'f', -1, 64)
}
