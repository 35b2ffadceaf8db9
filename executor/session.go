package executor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

// session is one attempt's use of one box.
type session struct {
	*attempt
	box    *box
	limits job.Limits
	// spent says that the box must not serve another job.
	spent, resetSent, destroyed bool
}

// openOwn returns the box that runs the job's program, with the job's network.
func (a *attempt) openOwn(ctx context.Context) (*session, error) {
	s, err := a.open(ctx, a.Limits, true)
	if err == nil {
		s.box.connect(a.Egress, a.Credentials)
	}
	return s, err
}

func (a *attempt) open(ctx context.Context, limits job.Limits, own bool) (*session, error) {
	s := &session{attempt: a, limits: limits}
	if a.Workspace != nil && a.Workspace.box != nil {
		if s.box = a.Workspace.box; !s.box.alive() {
			return nil, ErrWorkspaceLost
		}
		return s, nil
	}
	shape := Plan{ImageDigest: a.ImageDigest, Limits: limits}.shape()
	if shape.HostNetwork = own && a.Job.Network.Mode == job.NetworkHost; a.packages != nil {
		shape.Tree = a.packages.Tree
	}
	fresh := a.Job.Isolation == job.Fresh || a.Workspace != nil || a.pool.backend.SingleUse()
	// Closed connections linger in a box, so one that had a network would fail its check.
	s.spent = fresh || len(a.Job.Secrets) > 0 || shape.HostNetwork || (own && a.Egress != nil)
	shape.Resident = own && !s.spent && a.mayFork()
	var err error
	s.box, err = a.pool.acquire(ctx, shape, a.Tenant, fresh)
	switch {
	case err != nil && !a.started:
		return nil, fmt.Errorf("%w: %w", ErrNotStarted, err)
	case err == nil && a.Workspace != nil:
		a.Workspace.box = s.box
	}
	return s, err
}

// exec runs one program. If it is the last thing asked of the box, the clean-up is sent with it.
func (s *session) exec(ctx context.Context, phase job.Phase, argv []string, last bool) (wire.Exit, error) {
	cores, giveBack := s.cores.lend(s.box.cores, coresFor(s.limits))
	defer giveBack()
	s.started, s.resetSent = true, last && !s.spent && s.Workspace == nil
	e := &exchange{
		request: wire.Exec{
			Argv: argv, Env: environment(s.runtimeEnv(), s.limits, s.Job.Env, s.searchPaths(), s.Job.Secrets), Dir: s.workdir,
			Wall: time.Duration(s.limits.Wall), CPU: time.Duration(s.limits.CPU), Output: int64(s.limits.Output),
			Memory: int64(s.limits.Memory), Processes: s.limits.Processes, Cores: cores, Keep: s.Workspace != nil,
		},
		output: func(stream job.Stream, data []byte) { s.sink.Output(phase, stream, data) },
		tick:   s.reportDenials, lease: s.Lease, thenReset: s.resetSent,
	}
	if s.packages != nil {
		e.request.Path = s.packages.installer.Path
	}
	if phase == job.PhaseRun {
		e.request.Resident = s.resident()
		if e.stdin = s.Job.Stdin; s.Runtime.DeepStack {
			e.request.Stack = int64(s.limits.Memory)
		}
	} else {
		e.request.Wall = time.Duration(s.Limits.Setup) - s.prepared
		e.request.CPU = e.request.Wall * time.Duration(2*len(cores)+2) // Only the clock bounds preparing.
	}
	if phase == job.PhaseCompile {
		e.request.Env = environment(s.runtimeEnv(), s.limits, s.Job.Env)
	}
	if phase == job.PhaseRun && s.tune != nil {
		s.tune(e)
	}

	exit, err := s.box.run(ctx, e)
	s.reportDenials()
	s.sink.endPhase(err != nil || exit.Cause != "" || exit.Signal != "")
	// The engine's mark that a box ran out of memory never clears, and would mislead a later autopsy.
	s.spent = s.spent || exit.Cause == wire.CauseMemory
	switch {
	case err != nil:
		return s.autopsy(ctx, err)
	case exit.Cause == wire.CauseLease:
		return exit, ErrLease
	}
	return exit, nil
}

// runtimeEnv is the variables that the job's own override.
func (s *session) runtimeEnv() []string {
	env := slices.Concat(s.Runtime.Env, s.networkEnv())
	if s.packages != nil {
		env = append(env, s.packages.installer.Env...)
	}
	return env
}

func (s *session) reportDenials() {
	for _, event := range s.box.takeDenials() {
		s.spent = true
		s.sink.Security(event)
	}
}

// autopsy destroys a box that was lost. The guest shares the job's memory, so its death can be the job's doing.
func (s *session) autopsy(ctx context.Context, err error) (wire.Exit, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	outOfMemory, cause := s.box.raw.Autopsy(ctx)
	s.pool.destroy(s.box)
	if s.destroyed = true; outOfMemory {
		return wire.Exit{Cause: wire.CauseMemory, Signal: "SIGKILL"}, nil
	}
	return wire.Exit{}, fmt.Errorf("the box was lost: %w (%s)", err, cause)
}

// close gives the box back, if it may be used again and passes its check.
func (s *session) close() {
	s.box.connect(nil, nil)
	switch {
	case s.Workspace != nil || s.destroyed:
		return
	case s.spent || time.Since(s.box.greeted) > s.pool.options.MaxAge:
		s.pool.discard(s.box)
		return
	case !s.resetSent:
		_ = s.box.out.Send(wire.Frame{Kind: wire.KindReset}) // A broken stream fails the check.
	}
	if s.box.awaitReset() == nil {
		s.pool.release(s.box)
	} else {
		s.pool.discard(s.box)
	}
}
