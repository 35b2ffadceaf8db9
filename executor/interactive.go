package executor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

const (
	// longestTalk is the time allowed for relaying and for the validator, over one test.
	longestTalk = 10 * time.Minute
	// lastWord is how long a validator has to reject what a failed program wrote, before it learns that
	// no more is coming. Without it, a race would choose between WA and RTE.
	lastWord = 250 * time.Millisecond
)

var errStandstill = errors.New("both sides wait")

// relay carries one program's output to another's input. The writer's output limit bounds it, so the
// writer never waits.
type relay struct {
	ready chan struct{}

	mu     sync.Mutex
	held   []byte
	closed bool
}

func newRelay() *relay { return &relay{ready: make(chan struct{}, 1)} }

func (r *relay) send(data []byte, last bool) {
	r.mu.Lock()
	r.held, r.closed = append(r.held, data...), r.closed || last
	r.mu.Unlock()
	select {
	case r.ready <- struct{}{}:
	default:
	}
}

// take returns what fits in a frame, and whether that is the end.
func (r *relay) take() (data []byte, last bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := min(len(r.held), wire.MaxData)
	data, r.held = r.held[:n:n], r.held[n:]
	return data, r.closed && len(r.held) == 0
}

// standstill tells when both sides wait: the program is past its wall limit, and the validator stays idle.
type standstill struct {
	mu      sync.Mutex
	stalled bool
	beats   int
}

// hear takes a frame of either side's standard output, and reports whether they stand still.
func (s *standstill) hear(fromProgram bool, data []byte) bool {
	const enough = 4 // So that nothing is still on its way.
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case len(data) > 0:
		s.stalled, s.beats = false, 0
	case fromProgram:
		s.stalled = true
	case s.stalled:
		s.beats++
	}
	return s.beats >= enough
}

// cross has a program read from one relay and write to another. It passes what it writes to heard too.
func cross(e *exchange, from, to *relay, output capture, heard func([]byte)) {
	e.request.Interactive, e.relay = true, from
	e.output = func(stream job.Stream, data []byte) {
		if output.add(stream, data); stream == job.Stdout {
			heard(data)
			to.send(data, false)
		}
	}
}

// converse runs the program and the validator at once, each in its own box.
func (g *grader) converse(ctx context.Context, t *trial) error {
	v := g.validator
	own, err := g.openOwn(ctx)
	if err != nil {
		return err
	}
	defer own.close()
	other, err := v.open(ctx, v.Limits, false)
	if err != nil {
		return err
	}
	defer other.close()

	programCtx, stopProgram := context.WithCancelCause(ctx)
	defer stopProgram(nil)
	validatorCtx, stopValidator := context.WithCancel(ctx)
	defer stopValidator()
	var still standstill
	o, toProgram, toValidator := &opinion{output: newCapture()}, newRelay(), newRelay()
	g.tune = func(e *exchange) {
		cross(e, toProgram, toValidator, t.output, func(data []byte) { still.hear(true, data) })
		bePatient(e, longestTalk)
	}
	v.tune = func(e *exchange) {
		cross(e, toValidator, toProgram, o.output, func(data []byte) {
			if still.hear(false, data) {
				stopProgram(errStandstill)
			}
		})
		e.request.Wall += (slowestHost+1)*time.Duration(g.Limits.Wall) + time.Duration(g.Limits.CPU) + longestTalk // It outlasts the program.
	}

	var validatorErr error
	validated := make(chan struct{})
	go func() {
		defer close(validated)
		if validatorErr = v.start(validatorCtx, other, t.test, o); validatorErr != nil || !o.sound() || o.exit.Code == exitReject {
			stopProgram(nil)
		} else {
			toProgram.send(nil, true)
		}
	}()
	own.box.put(g.program)
	exit, err := own.exec(programCtx, job.PhaseRun, slices.Concat(g.run, t.test.Args), true)

	// The validator ended first if it did so without being told that the program had.
	first := false
	if err != nil {
		stopValidator()
	} else if exit.Code != 0 || exit.Signal != "" || exit.Cause != "" {
		select {
		case <-validated:
			first = true
		case <-time.After(lastWord):
		}
	}
	toValidator.send(nil, true)
	defer time.AfterFunc(time.Duration(v.Limits.Wall), stopValidator).Stop()
	<-validated

	if err := cmp.Or(err, validatorErr, ctx.Err()); err != nil {
		return err
	}
	if o.exit.Cause == wire.CauseKill {
		o.exit.Cause = wire.CauseWall
	}
	if exit.Cause == wire.CauseKill && errors.Is(context.Cause(programCtx), errStandstill) {
		exit.Cause = wire.CauseOwnWall
	} else if exit.Cause == wire.CauseKill && programCtx.Err() != nil {
		exit.Cause, first = "", true
	}
	if err := cmp.Or(t.note(exit, g.Limits, g.sink), o.collect(other)); err != nil {
		return err
	}
	if !o.sound() || first && o.exit.Code == exitReject || t.verdict == job.Accepted {
		t.Limit, t.Signal = "", ""
		v.apply(o, t)
	}
	return nil
}
