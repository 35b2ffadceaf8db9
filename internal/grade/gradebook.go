package grade

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandtrail/sandtrail/internal/cli"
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
	// Expected is the label of a package's own submission, and AsExpected whether it was borne out.
	Expected   string `json:"expected,omitempty"`
	AsExpected *bool  `json:"as_expected,omitempty"`

	expectation expectation
	usage       job.Usage
}

var compilerError = regexp.MustCompile(`(?m)^.*(error|undefined reference|multiple definition).*$`)

func (r *Row) fill(result job.Result) {
	r.Verdict, r.Score, r.MaxScore, r.Message = result.Verdict, result.Score, result.MaxScore, result.Message
	r.Tests = append([]job.TestResult{}, result.Tests...)
	if !judged(result.Grade) {
		r.Verdict, r.Score = job.JudgeError, nil
		if at := slices.IndexFunc(r.Tests, isJudgeError); at >= 0 {
			r.Message = fmt.Sprintf("test %s: %s", r.Tests[at].Name, r.Tests[at].Message)
		}
		return
	}
	if r.AsExpected = r.expectation.met(result.Grade); r.Verdict == job.CompileError {
		r.CompileOutput = result.CompileOutput
		r.Message = cmp.Or(strings.TrimPrefix(compilerError.FindString(r.CompileOutput), "/sandbox/"), r.Message)
	}
	if result.Usage != nil {
		r.usage = *result.Usage
	}
}

// Slowest is the most CPU time that one test took, in milliseconds.
func (r Row) Slowest() (most int64) {
	for _, t := range r.Tests {
		most = max(most, cmp.Or(t.Usage, &r.usage).CPUMS)
	}
	return most
}

// Mislabelled reports whether a package's own submission did not do as its folder says.
func (r Row) Mislabelled() bool { return r.AsExpected != nil && !*r.AsExpected }

func (r Row) passed() (n int) {
	for _, t := range r.Tests {
		if t.Verdict == job.Accepted {
			n++
		}
	}
	return n
}

func (r Row) remark() string {
	remark := cmp.Or(r.Skipped, r.Message)
	if r.Mislabelled() {
		return strings.TrimSuffix("NOT "+r.Expected+" as labelled; "+remark, "; ")
	}
	return remark
}

func number(value *float64) string {
	if value == nil {
		return ""
	}
	return strconv.FormatFloat(*value, 'f', -1, 64)
}

// Heading goes with Row.Cells.
var Heading = []string{"SUBMISSION", "VERDICT", "SCORE", "CPU", "MEMORY", "NOTE"}

// Cells is the row for a terminal.
func (r Row) Cells() []string {
	const longest = 140
	note, _, more := strings.Cut(r.remark(), "\n")
	if cut := fmt.Sprintf("%.*s", longest, note); more || cut != note {
		note = cut + "..."
	}
	if r.IdenticalTo != "" {
		note = strings.TrimSuffix("identical to "+r.IdenticalTo+"; "+note, "; ")
	}
	cells := []string{r.Submission, cmp.Or(string(r.Verdict), "skipped"), "-", "-", "-", note}
	if r.Score != nil {
		cells[2] = strings.TrimSuffix(fmt.Sprintf("%.6g/%s", *r.Score, number(r.MaxScore)), "/")
	}
	if r.usage.MemoryBytes > 0 {
		cells[3], cells[4] = fmt.Sprintf("%.2f s", float64(r.Slowest())/1000), fmt.Sprintf("%d MiB", r.usage.MemoryBytes>>20)
	}
	return cells
}

// Sheet writes rows as CSV for a spreadsheet.
type Sheet struct{ *csv.Writer }

// NewSheet writes the heading, after the byte order mark by which spreadsheets know UTF-8.
func NewSheet(out io.Writer) Sheet {
	s := Sheet{csv.NewWriter(out)}
	s.UseCRLF = true
	_ = s.Write([]string{"\uFEFFsubmission", "verdict", "score", "max_score", "passed", "cpu_ms", "memory_bytes", "identical_to", "note", "id"})
	return s
}

// convertible is what a spreadsheet would turn into a number, a date or a truth value.
var convertible = regexp.MustCompile(`(?i)^\s*(true|false|[($€£]?[\d.][\d\s.,:/e+%()-]*([ap]m)?|(\d+[ /-]?)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ /-]?\d*)\s*$`)

func text(name string) string {
	if convertible.MatchString(name) && (strings.ContainsAny(name, "0123456789") || strings.EqualFold(name, "true") || strings.EqualFold(name, "false")) {
		return "'" + cli.Plain(name)
	}
	return cli.Cell(name)
}

// Add writes a row. Flush reports any failure.
func (s Sheet) Add(r Row) {
	cells := []string{text(r.Submission), cmp.Or(string(r.Verdict), "skipped"), number(r.Score), number(r.MaxScore), "", "", "", text(r.IdenticalTo), text(r.remark()), ""}
	if r.Skipped == "" {
		cells[4], cells[5], cells[6], cells[9] = strconv.Itoa(r.passed()), fmt.Sprint(r.Slowest()), fmt.Sprint(r.usage.MemoryBytes), r.ID.String()
	}
	_ = s.Write(cells)
}

// Flush writes what is buffered.
func (s Sheet) Flush() error {
	s.Writer.Flush()
	return s.Error()
}
