// Package grading runs a job's tests, or reads the reports of its own, and gives it a verdict and a score.
package grading

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/executor/internal/attempt"
	"github.com/sandtrail/sandtrail/executor/internal/guestconn"
	"github.com/sandtrail/sandtrail/executor/internal/mask"
	"github.com/sandtrail/sandtrail/executor/internal/verdict"
	"github.com/sandtrail/sandtrail/job"
)

// maxMessage bounds a test's message, and its name if a report gave it.
const maxMessage = 1000

// Grader grades jobs. It is safe for concurrent use.
type Grader struct {
	runner *attempt.Runner
	// cache holds compiled validators.
	cache *fileCache
}

// New returns a Grader that runs programs with runner.
func New(runner *attempt.Runner) *Grader {
	return &Grader{runner: runner, cache: newFileCache(cacheBytes)}
}

// Task is a graded job, and what it needs beyond any other job.
type Task struct {
	Program attempt.Config
	// Validator has the runtime, image and limits of the job's custom validator, if it has one.
	Validator attempt.Config
	// TestData returns the content that a test's Stdin or Expected stands for.
	TestData func(ctx context.Context, field string) (guestconn.Content, error)
	// Borrow, if set, asks for a slot on which a test can run beside the others.
	Borrow  func(ctx context.Context) (release func(), ok bool)
	Secrets *mask.Secrets
	Sink    mask.Sink
}

// Grade returns the job's outcome. An error means that the attempt was lost.
func (g *Grader) Grade(ctx context.Context, task Task) (outcome job.Outcome, err error) {
	j := task.Program.Job
	sheet := verdict.NewScoreSheet(j)
	if j.Checker.HasReport() {
		outcome, err = attempt.Settle(g.runWithReports(ctx, task))
	} else {
		outcome, err = attempt.Settle(g.runTests(ctx, task, sheet))
	}
	switch outcome.Status {
	case job.CompileFailed:
		if outcome.Verdict, outcome.Score = job.CompileError, new(0.0); !j.Checker.HasReport() && !sheet.Unbounded() {
			outcome.MaxScore = new(sheet.MaxScore())
		} else if j.TestCases != nil {
			outcome.MaxScore = new(verdict.TotalWorth(j.TestCases))
		}
	case job.Error:
		outcome.Verdict, outcome.Score = job.JudgeError, nil
	default:
	}
	return outcome, err
}

// judgeError ends the job with the verdict JE.
func judgeError(format string, args ...any) error {
	return attempt.Ended{Outcome: job.Outcome{Status: job.Error, Message: fmt.Sprintf(format, args...)}}
}

func firstFailure(results []job.TestResult) job.TestResult {
	if at := slices.IndexFunc(results, func(t job.TestResult) bool { return t.Verdict != job.Accepted }); at >= 0 {
		return results[at]
	}
	return job.TestResult{Verdict: job.Accepted}
}

// shorten masks a message before it cuts it, since a secret that was cut would no longer be found.
func shorten(secrets *mask.Secrets, message string) string {
	return strings.ToValidUTF8(verdict.Head(secrets.Text(message), maxMessage), "\uFFFD")
}
