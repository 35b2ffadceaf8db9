package grading

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	"github.com/sandtrail/sandtrail/executor/internal/attempt"
	"github.com/sandtrail/sandtrail/executor/internal/guestconn"
	"github.com/sandtrail/sandtrail/executor/internal/mask"
	"github.com/sandtrail/sandtrail/executor/internal/verdict"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

var (
	// errorLine matches the line in which an interpreter or a compiler names a failure.
	errorLine = regexp.MustCompile(`(?m)^\S.*(Error|error|Exception|terminate called).*[:'].*$`)
	// backtraceLine matches the lines that runtimes print after the one that names a failure.
	backtraceLine = regexp.MustCompile(`(?m)^([ \t]+\S|note: run with|(?i:stack trace|backtrace)|Execution (halted|of)|Calls?(Stack|:)|goroutine \d|[\w./*()]+\(.*\)$|#\d+ |Error termination|Could not print).*$`)
	// allocationFailure matches what runtimes print when they run out of memory before the kernel kills them.
	allocationFailure = regexp.MustCompile(`(?m)java\.lang\.OutOfMemoryError: (Java heap|GC over|Requested)|std::bad_alloc|^MemoryError|JavaScript heap out of memory`)
)

// testRun is one test under way.
type testRun struct {
	test          job.Test
	input, answer guestconn.Content
	// files is all that the program's box starts with.
	files []guestconn.File
	// pass counts from 1. nextInput is set if the validator asks for another, and feedback is what it left for that.
	pass      int
	nextInput guestconn.Content
	feedback  []guestconn.File
	// outcome is the program's, but its Message explains the verdict.
	outcome   job.Outcome
	output    capture
	verdict   job.Verdict
	score     float64
	unbounded bool
	// kept is the start of each stream of a test that failed. It outlasts output.
	kept map[job.Stream]string
	// validatorHung stops the remaining tests, on which it would probably hang too.
	validatorHung bool
}

func newTestRun(test job.Test, output capture) *testRun {
	return &testRun{test: test, output: output, score: verdict.Worth(test)}
}

// judged returns what is to be compared or validated.
func (t *testRun) judged() guestconn.Content {
	return cmp.Or(t.output[outputFile], t.output[job.Stdout])
}

// recordExit sets the verdict that follows from how a program ended under attempt.ExcludeHostDelay. AC means
// that its output is still to be checked. It returns an error if the whole job must end.
func (t *testRun) recordExit(ctx context.Context, exit wire.Exit, limits job.Limits, secrets *mask.Secrets) (err error) {
	// A box has some memory beyond the limit, for its guest.
	if exit.Cause == "" && exit.Memory > int64(limits.Memory) {
		exit.Cause = wire.CauseMemory
	}
	t.outcome = attempt.OutcomeOf(exit, limits)
	status, stderr := t.outcome.Status, ""
	if status != job.Succeeded {
		if stderr, err = t.output.lastErrors(ctx, secrets); err != nil {
			return err
		}
	}
	switch {
	case status == job.Cancelled || status == job.SetupFailed || status == job.Error:
		return attempt.Ended{Outcome: t.outcome}
	case exit.Cause == wire.CauseWall:
		t.verdict, t.outcome.Limit, t.outcome.Message = job.JudgeError, "", "the host was too slow to finish the test"
	case status == job.Succeeded:
		t.verdict = job.Accepted
	case status == job.TimedOut:
		t.verdict = job.TimeLimitExceeded
	case status == job.OutOfMemory:
		t.verdict = job.MemoryLimitExceeded
	case status == job.OutputLimit:
		t.verdict = job.OutputLimitExceeded
	default:
		if t.verdict = job.RunTimeError; allocationFailure.MatchString(stderr) {
			t.verdict = job.MemoryLimitExceeded
		}
		t.outcome.Message = withLastError(t.outcome.Message, stderr)
	}
	return nil
}

// withLastError adds to a message the last line of some output that names an error, or else its last line that is not
// part of a backtrace.
func withLastError(message, output string) string {
	var last string
	if all := errorLine.FindAllString(strings.TrimSpace(output), -1); all != nil {
		last = all[len(all)-1]
	}
	output = cmp.Or(strings.TrimSpace(backtraceLine.ReplaceAllString(output, "")), strings.TrimSpace(output))
	return strings.TrimSuffix(message+": "+strings.TrimSpace(cmp.Or(last, output[strings.LastIndexByte(output, '\n')+1:])), ": ")
}
