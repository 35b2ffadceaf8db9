package grade

import (
	"encoding/csv"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/sandtrail/sandtrail/internal/lib/escape"
)

// Sheet writes rows as CSV for a spreadsheet.
type Sheet struct{ *csv.Writer }

// NewSheet writes the heading, after the byte order mark by which spreadsheets know UTF-8.
func NewSheet(out io.Writer) Sheet {
	s := Sheet{csv.NewWriter(out)}
	s.UseCRLF = true
	_ = s.Write([]string{
		"\uFEFFsubmission", "verdict", "score", "max_score", "passed", "cpu_ms", "memory_bytes", "identical_to", "note", "id",
		"student_id", "student_name", "student_email", "late", "missing", "adjusted_score", "adjusted_percent", "adjustments", "entry", "similar",
	})
	return s
}

// autoConverted is what a spreadsheet would turn into a number, a date or a truth value.
var autoConverted = regexp.MustCompile(`(?i)^\s*(true|false|[($€£]?[\d.][\d\s.,:/e+%()-]*([ap]m)?|(\d+[ /-]?)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ /-]?\d*)\s*$`)

func spreadsheetText(name string) string {
	if autoConverted.MatchString(name) && (strings.ContainsAny(name, "0123456789") || strings.EqualFold(name, "true") || strings.EqualFold(name, "false")) {
		return "'" + escape.Text(name)
	}
	return escape.Cell(name)
}

// Add writes a row. Flush reports any failure.
func (s Sheet) Add(r Row) {
	cells := []string{spreadsheetText(r.Submission), r.Outcome(), formatScore(r.Score), formatScore(r.MaxScore), "", "", "", spreadsheetText(r.IdenticalTo), spreadsheetText(r.note()), ""}
	if r.Skipped == "" {
		cells[4], cells[5], cells[6], cells[9] = strconv.Itoa(r.passed()), fmt.Sprint(r.Slowest()), fmt.Sprint(r.usage.MemoryBytes), r.ID.String()
	}
	_ = s.Write(append(cells, spreadsheetText(r.Student.ID), spreadsheetText(r.Student.Name), spreadsheetText(r.Student.Email),
		strconv.FormatBool(r.Late), strconv.FormatBool(r.Missing), formatScore(r.AdjustedScore), formatScore(r.AdjustedPercent), spreadsheetText(r.Adjustments.String()),
		spreadsheetText(r.Entry), spreadsheetText(strings.Join(r.Similar, ", "))))
}

// Flush writes what is buffered.
func (s Sheet) Flush() error {
	s.Writer.Flush()
	return s.Error()
}
