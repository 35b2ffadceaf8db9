package attempt

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/guestconn"
	"github.com/sandtrail/sandtrail/executor/internal/mask"
	"github.com/sandtrail/sandtrail/executor/internal/pool"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

// exitCauseTimeout is how long the backend may take to say why a box died.
const exitCauseTimeout = 5 * time.Second

// Session is one attempt's use of one box. It must be closed.
type Session struct {
	pool  *pool.Pool
	cores *coreAllocator
	sink  *mask.Filter
	box   *pool.Box
	// conn takes the commands. It is the box's own, or in a workspace one for this session.
	conn   *guestconn.Conn
	limits job.Limits
	// inWorkspace says that the box outlives the session, and singleUse that it must not serve another job.
	inWorkspace, singleUse bool
	resetSent, destroyed   bool
	// hadEgress says that the session gave the box a network, and keepsEgress that the box keeps it afterwards.
	hadEgress, keepsEgress bool
}

// Open returns a box with the job's limits and network.
func (a *Attempt) Open(ctx context.Context) (*Session, error) {
	s, err := a.open(ctx, a.config.Limits, true)
	if err != nil {
		return nil, err
	}
	if s.keepsEgress = s.inWorkspace && a.config.Workspace.Lasting; a.config.Egress != nil || !s.keepsEgress {
		s.SetEgress(a.config.Egress, a.config.credentialNames())
	}
	return s, nil
}

// open takes a box from the pool, or the workspace's own. forProgram is false for a compiler's box.
func (a *Attempt) open(ctx context.Context, limits job.Limits, forProgram bool) (*Session, error) {
	c, boxes := a.config, a.runner.pool
	s := &Session{pool: boxes, cores: a.runner.cores, sink: a.sink, limits: limits, inWorkspace: c.Workspace != nil}
	if s.inWorkspace && c.Workspace.Box() != nil {
		if s.box = c.Workspace.Box(); !s.box.Alive() {
			return nil, ErrWorkspaceLost
		}
		s.conn = s.box.Session()
		return s, nil
	}

	spec := c.BoxSpec(limits, forProgram)
	fresh := c.Job.Isolation == job.Fresh || s.inWorkspace || boxes.SingleUse() || spec.ImageUser != ""
	s.singleUse = fresh || len(c.Job.Secrets) > 0 || spec.HostNetwork
	spec.Resident = forProgram && !s.singleUse && a.canUseResident()

	var err error
	if s.box, err = boxes.Acquire(ctx, spec, c.Tenant, fresh); err != nil && !a.opened.Load() {
		return nil, fmt.Errorf("%w: %w", ErrNotStarted, err)
	} else if err != nil {
		return nil, err
	}
	a.opened.Store(true)
	if s.conn = s.box.Conn; s.inWorkspace {
		c.Workspace.SetBox(s.box)
		s.conn = s.box.Session()
	}
	return s, nil
}

// SetEgress gives the box another network, or with nil, none.
func (s *Session) SetEgress(egress guestconn.Egress, credentials []string) {
	s.hadEgress = s.hadEgress || egress != nil
	s.conn.SetEgress(egress, credentials)
}

// Put queues files for the box.
func (s *Session) Put(ctx context.Context, files []guestconn.File) error {
	return CancelledOr(ctx, s.conn.Put(ctx, files))
}

// CancelledOr explains a failure to fetch content by the end of ctx, if it has ended.
func CancelledOr(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return Ended{job.Outcome{Status: job.Cancelled, Message: cancelledMessage}}
	}
	return err
}

// Get calls each for every file in the box that matches the request, and returns those that were left out.
func (s *Session) Get(request wire.Get, each guestconn.Receiver) ([]job.SkippedFile, error) {
	return s.conn.Get(request, each)
}

// Exec runs one program. If last says that only Close will follow, the box's reset is sent along with it.
func (s *Session) Exec(ctx context.Context, command guestconn.Command, last bool) (wire.Exit, error) {
	cores, release := s.cores.allocate(s.box.Cores(), coresFor(s.limits))
	defer release()
	// A reset cuts connections, which may still be passing on what the program wrote last.
	s.resetSent = last && !s.singleUse && !s.inWorkspace && !s.hadEgress
	command.Exec.Cores, command.Tick, command.ResetAfter = cores, s.reportDenials, s.resetSent

	exit, err := s.conn.Run(ctx, command)
	if _, notStarted := errors.AsType[guestconn.InputError](err); notStarted {
		s.resetSent = false
		return exit, CancelledOr(ctx, err)
	}
	s.reportDenials()
	s.sink.Flush(err != nil || exit.Cause != "" || exit.Signal != "")
	// The engine's mark that a box ran out of memory never clears, and would be taken for a later job's.
	s.singleUse = s.singleUse || exit.Cause == wire.CauseMemory
	switch {
	case err != nil:
		return s.explainLoss(ctx, err)
	case exit.Cause == wire.CauseLease:
		return exit, ErrLease
	}
	return exit, nil
}

func (s *Session) reportDenials() {
	for _, event := range s.box.TakeDenials() {
		s.singleUse = true
		s.sink.Security(event)
	}
}

// explainLoss destroys a box whose connection failed. The guest shares the job's memory limit, so its death
// can be the job's own doing, and is then the job's outcome and not an error.
func (s *Session) explainLoss(ctx context.Context, err error) (wire.Exit, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), exitCauseTimeout)
	defer cancel()
	if s.box.Alive() { // Only the session has failed.
		s.box.Close()
	}
	outOfMemory, cause := s.box.ExitCause(ctx)
	s.pool.Destroy(s.box)
	if s.destroyed = true; outOfMemory {
		return wire.Exit{Cause: wire.CauseMemory, Signal: "SIGKILL"}, nil
	}
	return wire.Exit{}, fmt.Errorf("the box was lost: %w (%s)", err, cause)
}

// Close returns the box to the pool if it may be used again and its reset succeeds, and otherwise discards it.
func (s *Session) Close() {
	if !s.keepsEgress {
		s.conn.SetEgress(nil, nil)
	}
	switch {
	case s.inWorkspace:
		s.conn.Close()
		return
	case s.destroyed:
		return
	case s.singleUse || s.pool.TooOld(s.box):
		s.pool.Discard(s.box)
		return
	case !s.resetSent:
		s.box.SendReset()
	}
	if s.box.AwaitReset() == nil && !s.box.HasUnservedStreams() {
		s.pool.Release(s.box)
	} else {
		s.pool.Discard(s.box)
	}
}
