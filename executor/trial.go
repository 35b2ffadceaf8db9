package executor

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/verdict"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

const (
	// slowestHost is how many times its wall limit a graded program may take on a busy host.
	slowestHost = 20
	// gistBytes is how much of the end of a program's standard error is searched for the cause of its failure.
	gistBytes = 256 << 10
)

var (
	// complaint is the line in which an interpreter or a compiler names a failure.
	complaint = regexp.MustCompile(`(?m)^\S.*(Error|error|Exception|terminate called).*[:'].*$`)
	// refusal is how runtimes say that they were refused memory, where the kernel had no need to kill them.
	refusal = regexp.MustCompile(`(?m)java\.lang\.OutOfMemoryError: (Java heap|GC over|Requested)|std::bad_alloc|^MemoryError|JavaScript heap out of memory`)
)

// capture holds a program's streams, which its output limit bounds.
type capture map[job.Stream]*strings.Builder

func newCapture() capture { return capture{job.Stdout: {}, job.Stderr: {}} }

func (c capture) add(stream job.Stream, data []byte) { c[stream].Write(data) }

// trial is one test under way. Its Outcome is the program's.
type trial struct {
	job.Outcome
	test    job.Test
	output  capture
	verdict job.Verdict
	score   float64
	// scoreGiven says that a validator set the score; hopeless, that it would hang on the other tests too.
	scoreGiven, hopeless bool
}

func newTrial(test job.Test) *trial {
	return &trial{test: test, output: newCapture(), score: verdict.Worth(test)}
}

// bePatient has the wall limit count only the time that is the program's own doing, so that a busy host
// changes no verdict. The clock's limit becomes a last resort, with extra on top.
func bePatient(e *exchange, extra time.Duration) {
	e.request.OwnWall, e.request.Wall = e.request.Wall, slowestHost*e.request.Wall+e.request.CPU+extra
}

// note gives the verdict that follows from how a patiently run program ended. AC leaves its output to be
// judged. It returns an error if the whole job must end.
func (t *trial) note(exit wire.Exit, limits job.Limits, mask *masked) error {
	// A box has some room beyond the limit, for its guest.
	if exit.Cause == "" && exit.Memory > int64(limits.Memory) {
		exit.Cause = wire.CauseMemory
	}
	t.Outcome = judge(exit, limits)
	stderr := t.output[job.Stderr].String()
	if t.Status != job.Succeeded {
		stderr = mask.text(stderr)
		stderr = stderr[max(len(stderr)-gistBytes, 0):]
	}
	switch {
	case t.Status == job.Cancelled || t.Status == job.SetupFailed || t.Status == job.Error:
		return ended{t.Outcome}
	case exit.Cause == wire.CauseWall:
		t.verdict, t.Limit, t.Message = job.JudgeError, "", "the host was too slow to finish the test"
	case t.Status == job.Succeeded:
		t.verdict = job.Accepted
	case t.Status == job.TimedOut:
		t.verdict = job.TimeLimitExceeded
	case t.Status == job.OutOfMemory:
		t.verdict = job.MemoryLimitExceeded
	case t.Status == job.OutputLimit:
		t.verdict = job.OutputLimitExceeded
	default:
		if t.verdict = job.RunTimeError; refusal.MatchString(stderr) {
			t.verdict = job.MemoryLimitExceeded
		}
		t.Message = withGist(t.Message, stderr)
	}
	return nil
}

// withGist adds the last complaint in some output to a message, or else its last line.
func withGist(message, output string) string {
	output = strings.TrimSpace(output)
	var last string
	if all := complaint.FindAllString(output, -1); all != nil {
		last = all[len(all)-1]
	}
	return strings.TrimSuffix(message+": "+strings.TrimSpace(cmp.Or(last, output[strings.LastIndexByte(output, '\n')+1:])), ": ")
}
