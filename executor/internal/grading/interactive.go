package grading

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/attempt"
	"github.com/sandtrail/sandtrail/executor/internal/guestconn"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

const (
	// interactionAllowance is the time that one test may spend in the validator and in passing messages.
	interactionAllowance = 10 * time.Minute
	// rejectGrace is how long a validator has to reject what a failed program wrote, before its input is
	// closed. Without it, a race would choose between WA and RTE.
	rejectGrace = 250 * time.Millisecond
)

var errDeadlock = errors.New("the program and the validator wait for each other")

// deadlockDetector notices when the program is past its wall limit while the validator stays idle. A guest
// reports that its program is stalled with an empty frame of standard output.
type deadlockDetector struct {
	mu              sync.Mutex
	programStalled  bool
	validatorStalls int
}

// observe takes a frame of either side's standard output, and reports whether they are deadlocked.
func (d *deadlockDetector) observe(fromProgram bool, data []byte) bool {
	const enough = 4 // So that no message is still on its way.
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case len(data) > 0:
		d.programStalled, d.validatorStalls = false, 0
	case fromProgram:
		d.programStalled = true
	case d.programStalled:
		d.validatorStalls++
	}
	return d.validatorStalls >= enough
}

// connect has a command read from one pipe and write to another. Its standard output also goes to observe.
func connect(c *guestconn.Command, from, to *guestconn.Pipe, output capture, observe func([]byte)) {
	c.Exec.Interactive, c.Pipe = true, from
	c.Output = func(stream job.Stream, data []byte) {
		if output.add(stream, data); stream == job.Stdout {
			observe(data)
			to.Send(data)
		}
	}
}

// runInteractive runs the program and the validator at once, each in its own box.
func (s *submission) runInteractive(ctx context.Context, t *testRun) error {
	v, limits := s.validator, s.task.Program.Limits
	programBox, err := s.attempt.Open(ctx)
	if err != nil {
		return err
	}
	defer programBox.Close()
	validatorBox, err := v.attempt.Open(ctx)
	if err != nil {
		return err
	}
	defer validatorBox.Close()
	// Fetching content must not use the time of either side.
	command, err := v.prepare(ctx, validatorBox, t, attempt.RealTime)
	if err != nil {
		return err
	}
	if err := programBox.Put(ctx, t.files); err != nil {
		return err
	}

	programCtx, stopProgram := context.WithCancelCause(ctx)
	defer stopProgram(nil)
	validatorCtx, stopValidator := context.WithCancel(ctx)
	defer stopValidator()

	var deadlock deadlockDetector
	result, toProgram, toValidator := &validation{output: newCapture(s.runner.NewSpool)}, guestconn.NewPipe(), guestconn.NewPipe()
	defer result.output.close()
	program := s.command(programBox, t.test)
	program.Exec.Wall += interactionAllowance
	connect(&program, toProgram, toValidator, t.output, func(data []byte) { deadlock.observe(true, data) })

	var validatorErr error
	validated := make(chan struct{})
	go func() {
		defer close(validated)
		command.Exec.Wall += program.Exec.Wall + time.Duration(limits.Wall) // It must outlast the program.
		connect(&command, toValidator, toProgram, result.output, func(data []byte) {
			if deadlock.observe(false, data) {
				stopProgram(errDeadlock)
			}
		})
		result.exit, validatorErr = validatorBox.Exec(validatorCtx, command, false)
		if validatorErr != nil || !result.gaveVerdict() || result.exit.Code == exitReject {
			stopProgram(nil)
		} else {
			toProgram.Close()
		}
	}()
	exit, err := programBox.Exec(programCtx, program, true)

	// The validator ended first if it did so without learning that the program had.
	validatorFirst := false
	if err != nil {
		stopValidator()
	} else if exit.Code != 0 || exit.Signal != "" || exit.Cause != "" {
		select {
		case <-validated:
			validatorFirst = true
		case <-time.After(rejectGrace):
		}
	}
	toValidator.Close()
	defer time.AfterFunc(time.Duration(v.limits.Wall), stopValidator).Stop()
	<-validated
	if err := cmp.Or(err, validatorErr, ctx.Err()); err != nil {
		return err
	}

	if result.exit.Cause == wire.CauseKill {
		result.exit.Cause = wire.CauseWall
	}
	if exit.Cause == wire.CauseKill && errors.Is(context.Cause(programCtx), errDeadlock) {
		exit.Cause = wire.CauseOwnWall
	} else if exit.Cause == wire.CauseKill && programCtx.Err() != nil {
		exit.Cause, validatorFirst = "", true
	}
	if err := cmp.Or(t.recordExit(ctx, exit, limits, s.task.Secrets), v.readFeedback(validatorBox, result)); err != nil {
		return err
	}
	if !result.gaveVerdict() || validatorFirst && result.exit.Code == exitReject || t.verdict == job.Accepted {
		t.outcome.Limit, t.outcome.Signal = "", ""
		return v.apply(ctx, result, t)
	}
	return nil
}
