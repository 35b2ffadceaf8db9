package attempt

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/guestconn"
	"github.com/sandtrail/sandtrail/job"
)

// Step is a program that prepares a job, under its setup limit. It gets none of the job's variables and secrets.
type Step struct {
	// Name is what a failure's message calls it.
	Name      string
	Argv, Env []string
	// Dir is absolute. User, if set, is one of the image's, for a box with a writable root.
	Dir, User string
	// Stdin may be nil. Stdout, if set, takes that stream in place of the job's setup output.
	Stdin  guestconn.Content
	Stdout io.Writer
}

// RunStep returns an Ended unless the step succeeds. The processes that it leaves in a workspace go on.
func (a *Attempt) RunStep(ctx context.Context, s *Session, step Step) error {
	began := time.Now()
	c := a.stepCommand(s, job.PhaseSetup, step.Argv)
	c.Exec.Env = environment(slices.Concat(a.runtimeEnv(), step.Env), s.limits)
	c.Exec.Dir, c.Exec.User, c.Exec.Private, c.Exec.Alone, c.Stdin = cmp.Or(step.Dir, c.Exec.Dir), step.User, "", false, step.Stdin
	// One limit holds for the output of all steps.
	if c.Exec.Output = max(c.Exec.Output-a.stepOutput.Load(), 1); step.Stdout != nil {
		c.Exec.Output = 2 * int64(s.limits.Disk)
	}
	c.Output = func(stream job.Stream, data []byte) {
		if stream == job.Stdout && step.Stdout != nil {
			_, _ = step.Stdout.Write(data) // Its reader reports its own failure.
		} else if a.stepOutput.Add(int64(len(data))) <= int64(s.limits.Output) {
			s.sink.Output(job.PhaseSetup, stream, data)
		}
	}
	exit, err := s.Exec(ctx, c, false)
	if err != nil {
		return err
	}
	a.addSetupTime(began)
	outcome := stepOutcome(exit, job.PhaseSetup, s.limits)
	switch outcome.Status {
	case job.Succeeded:
		return nil
	case job.Cancelled:
	default:
		named := strings.NewReplacer("the setup script", step.Name, "the program", step.Name).Replace(outcome.Message)
		if named == outcome.Message {
			named = step.Name + " could not be started: " + named
		}
		outcome.Status, outcome.Message = job.SetupFailed, named
	}
	return Ended{outcome}
}

// addSetupTime counts the time since began against the setup limit. What steps spend side by side counts once.
func (a *Attempt) addSetupTime(began time.Time) {
	a.timing.Lock()
	defer a.timing.Unlock()
	if began.Before(a.countedUntil) {
		began = a.countedUntil
	}
	a.countedUntil = time.Now()
	a.setupUsed += a.countedUntil.Sub(began)
}

func (a *Attempt) setupLeft() time.Duration {
	a.timing.Lock()
	defer a.timing.Unlock()
	return time.Duration(a.config.Limits.Setup) - a.setupUsed
}
