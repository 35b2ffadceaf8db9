package attempt

import (
	"cmp"
	"context"
	"io"
	"strings"

	"github.com/sandtrail/sandtrail/job"
)

// tailSize is how much of the end of a check's output its result has.
const tailSize = 32 << 10

// runChecks adds the result of each of the job's checks to its outcome.
func (a *Attempt) runChecks(ctx context.Context, s *Session, outcome *job.Outcome) error {
	for _, check := range a.config.Job.Checks {
		result := job.CheckResult{Status: job.Error, Message: "the box had died"}
		if s.box.Alive() {
			var err error
			if result, err = a.runCheck(ctx, s, check); err != nil {
				return err
			}
		}
		result.Name = cmp.Or(check.Name, check.Cmd)
		if outcome.Checks = append(outcome.Checks, result); result.Status == job.Cancelled {
			outcome.Status, outcome.Message = job.Cancelled, cancelledMessage
			break
		}
	}
	return nil
}

func (a *Attempt) runCheck(ctx context.Context, s *Session, check job.Check) (job.CheckResult, error) {
	output := new(tail)
	masked := a.secrets.Filter(output)
	command := a.baseCommand(s, job.PhaseRun, []string{"bash", "-c", "--", check.Cmd, "bash"})
	command.Exec.Env = environment(a.runtimeEnv(), s.limits, a.config.Job.Env, a.searchPaths())
	command.Exec.MergeStderr, command.Exec.Alone, command.Exec.Private = true, true, ""
	command.Output = func(stream job.Stream, data []byte) { masked.Output(job.PhaseRun, stream, data) }
	exit, err := s.Exec(ctx, command, false)
	masked.Flush(exit.Cause != "" || exit.Signal != "")
	o := OutcomeOf(exit, s.limits)
	result := job.CheckResult{Status: o.Status, ExitCode: o.ExitCode, Message: strings.Replace(o.Message, "the program", "the check", 1), Usage: o.Usage}
	result.Output, result.Truncated = output.text()
	return result, err
}

// tail is a mask.Sink that keeps the end of its output.
type tail struct {
	data  []byte
	total int
}

func (t *tail) Output(_ job.Phase, _ job.Stream, data []byte) {
	if t.data, t.total = append(t.data, data...), t.total+len(data); len(t.data) > 2*tailSize {
		t.data = append(t.data[:0], t.data[len(t.data)-tailSize:]...)
	}
}

func (*tail) Security(job.SecurityEvent)        {}
func (*tail) WriteFile(string, io.Reader) error { return nil }

func (t *tail) text() (text string, truncated bool) {
	return strings.ToValidUTF8(string(t.data[max(len(t.data)-tailSize, 0):]), "\uFFFD"), t.total > tailSize
}
