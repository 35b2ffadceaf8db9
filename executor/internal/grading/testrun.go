package grading

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/sandtrail/sandtrail/executor/internal/attempt"
	"github.com/sandtrail/sandtrail/executor/internal/mask"
	"github.com/sandtrail/sandtrail/executor/internal/verdict"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

// stderrTail is how much of the end of a program's standard error is searched for the cause of its failure.
const stderrTail = 256 << 10

var (
	// errorLine matches the line in which an interpreter or a compiler names a failure.
	errorLine = regexp.MustCompile(`(?m)^\S.*(Error|error|Exception|terminate called).*[:'].*$`)
	// allocationFailure matches what runtimes print when they run out of memory before the kernel kills them.
	allocationFailure = regexp.MustCompile(`(?m)java\.lang\.OutOfMemoryError: (Java heap|GC over|Requested)|std::bad_alloc|^MemoryError|JavaScript heap out of memory`)
)

// capture holds a program's streams. Its output limit bounds them.
type capture map[job.Stream]*strings.Builder

func newCapture() capture { return capture{job.Stdout: {}, job.Stderr: {}} }

func (c capture) add(stream job.Stream, data []byte) { c[stream].Write(data) }

// testRun is one test under way.
type testRun struct {
	test job.Test
	// outcome is the program's, but its Message explains the verdict.
	outcome            job.Outcome
	output             capture
	verdict            job.Verdict
	score              float64
	scoreFromValidator bool
	// validatorHung stops the remaining tests, on which it would probably hang too.
	validatorHung bool
}

func newTestRun(test job.Test) *testRun {
	return &testRun{test: test, output: newCapture(), score: verdict.Worth(test)}
}

// recordExit sets the verdict that follows from how a program ended under attempt.ExcludeHostDelay. AC means
// that its output is still to be checked. It returns an error if the whole job must end.
func (t *testRun) recordExit(exit wire.Exit, limits job.Limits, secrets *mask.Secrets) error {
	// A box has some memory beyond the limit, for its guest.
	if exit.Cause == "" && exit.Memory > int64(limits.Memory) {
		exit.Cause = wire.CauseMemory
	}
	t.outcome = attempt.OutcomeOf(exit, limits)
	status, stderr := t.outcome.Status, t.output[job.Stderr].String()
	if status != job.Succeeded {
		stderr = secrets.Text(stderr)
		stderr = stderr[max(len(stderr)-stderrTail, 0):]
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

// withLastError adds to a message the last line of some output that names an error, or else its last line.
func withLastError(message, output string) string {
	output = strings.TrimSpace(output)
	var last string
	if all := errorLine.FindAllString(output, -1); all != nil {
		last = all[len(all)-1]
	}
	return strings.TrimSuffix(message+": "+strings.TrimSpace(cmp.Or(last, output[strings.LastIndexByte(output, '\n')+1:])), ": ")
}
