package grading

import (
	"fmt"
	"strings"

	"github.com/sandtrail/sandtrail/executor/internal/verdict"
	"github.com/sandtrail/sandtrail/job"
)

// applyTestCases replaces the reported tests by the listed ones. cause is the verdict of the job as a whole, and says why
// a test may be missing.
func (r *reportReader) applyTestCases(cause job.Verdict, message string) {
	missing := job.TestResult{Verdict: cause, Message: "the test did not run: " + message}
	if cause == job.Accepted || cause == job.RunTimeError && len(r.tests) > 0 {
		missing = job.TestResult{Verdict: job.RunTimeError, Message: "the test is missing from the report"}
	}
	var extra []string
	if r.tests, extra = verdict.MatchTestCases(r.listed, r.tests, missing); len(extra) > 0 {
		const few = 3
		examples := strings.Join(extra[:min(len(extra), few)], ", ")
		r.notices = append(r.notices, fmt.Sprintf("ignored tests that are not on the list (%d), such as %s", len(extra), examples))
	}
}
