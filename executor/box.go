package executor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

// patience is how long a guest may take over anything but running a program.
const patience = 20 * time.Second

// box is the worker's end of the conversation with one guest. Nothing that the guest says is trusted:
// its frames are bounded, and a guest that breaks the protocol or falls silent is hung up on.
type box struct {
	raw   Box
	shape Shape
	out   *wire.Writer
	// greeted is when Hello arrived, which is no earlier than the guest's own zero of time.
	greeted time.Time
	cores   []int
	tunnel  *wire.Tunnel

	replies chan wire.Frame
	dead    chan struct{}
	hungUp  chan struct{}
	once    sync.Once
	cause   error // set before hungUp is closed

	mu      sync.Mutex
	running *exchange
	denials []job.SecurityEvent
	egress  Egress

	// The pool owns these.
	tenant    string
	used      bool
	idleSince time.Time
}

// greet waits for the guest to say that the box is ready. The caller must destroy the box even on error.
func greet(ctx context.Context, raw Box, shape Shape) (*box, error) {
	b := &box{
		raw: raw, shape: shape, out: wire.NewWriter(raw),
		replies: make(chan wire.Frame, 2), dead: make(chan struct{}), hungUp: make(chan struct{}),
	}
	b.tunnel = wire.NewTunnel(b.out, b.serve)
	go b.listen()
	defer context.AfterFunc(ctx, func() { b.hangUp(ctx.Err()) })()
	hello, err := await[wire.Hello](b, wire.KindHello)
	switch {
	case err != nil:
		_, cause := raw.Autopsy(ctx)
		return b, fmt.Errorf("the guest did not greet: %w (%s)", err, cause)
	case hello.Version != wire.Version:
		return b, fmt.Errorf("the guest speaks version %d and this worker %d; install both from one build", hello.Version, wire.Version)
	case hello.Fault != "":
		return b, fmt.Errorf("the guest cannot confine jobs: %s", hello.Fault)
	}
	b.greeted, b.cores = time.Now(), hello.Cores
	return b, nil
}

func (b *box) listen() {
	defer close(b.dead)
	defer b.tunnel.Break()
	in := wire.NewReader(b.raw, wire.MaxReply)
	for {
		frame, err := in.Next()
		if err == nil {
			err = b.route(frame)
		}
		if err != nil {
			b.hangUp(err)
			return
		}
	}
}

func (b *box) route(frame wire.Frame) error {
	if frame.Kind.Tunnelled() {
		return b.tunnel.Receive(frame)
	}
	switch frame.Kind {
	case wire.KindStdout, wire.KindStderr, wire.KindStdinAck:
		b.mu.Lock()
		running := b.running
		b.mu.Unlock()
		if running == nil {
			return errors.New("the guest sent output while nothing ran")
		}
		return running.receive(frame)
	case wire.KindDenied:
		return b.noteDenial(frame)
	case wire.KindExit:
		b.setRunning(nil)
	default:
	}
	select {
	case b.replies <- wire.Frame{Kind: frame.Kind, Payload: bytes.Clone(frame.Payload)}:
		return nil
	case <-b.hungUp:
		return b.cause
	}
}

func (b *box) setRunning(e *exchange) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.running = e
}

// hangUp ends the conversation, and with it the guest. The first cause is kept.
func (b *box) hangUp(cause error) {
	b.once.Do(func() {
		b.cause = cause
		close(b.hungUp)
		_ = b.raw.Close()
	})
}

func (b *box) alive() bool {
	select {
	case <-b.hungUp:
		return false
	default:
		return true
	}
}

// deadline hangs up unless the returned timer is stopped in time.
func (b *box) deadline(d time.Duration) *time.Timer {
	return time.AfterFunc(d, func() { b.hangUp(errors.New("the guest did not answer in time")) })
}

// next returns the guest's next reply.
func (b *box) next() (wire.Frame, error) {
	defer b.deadline(patience).Stop()
	select {
	case frame := <-b.replies:
		return frame, nil
	case <-b.dead:
		return wire.Frame{}, b.cause
	}
}

func await[M wire.Message](b *box, kind wire.Kind) (message M, err error) {
	frame, err := b.next()
	if err != nil {
		return message, err
	}
	return expect[M](b, frame, kind)
}

func expect[M wire.Message](b *box, frame wire.Frame, kind wire.Kind) (message M, err error) {
	if frame.Kind != kind {
		err = fmt.Errorf("the guest sent a frame of kind %d in place of %d", frame.Kind, kind)
	} else {
		message, err = wire.Decode[M](frame)
	}
	if err != nil {
		b.hangUp(err)
	}
	return message, err
}

// noteDenial keeps a report for whichever job runs now or next, since a workspace's processes outlast jobs.
func (b *box) noteDenial(frame wire.Frame) error {
	denied, err := wire.Decode[wire.Denied](frame)
	if err != nil || !slices.Contains(wire.Watched, denied.Syscall) || denied.Count < 1 {
		return errors.New("the guest reported a system call that is not watched")
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if at := slices.IndexFunc(b.denials, func(e job.SecurityEvent) bool { return e.Syscall == denied.Syscall }); at >= 0 {
		b.denials[at].Count += denied.Count
	} else {
		b.denials = append(b.denials, job.SecurityEvent{Type: job.SyscallDenied, Syscall: denied.Syscall, Count: denied.Count})
	}
	return nil
}

func (b *box) takeDenials() (taken []job.SecurityEvent) {
	b.mu.Lock()
	defer b.mu.Unlock()
	taken, b.denials = b.denials, nil
	return taken
}

// awaitReset returns the verdict on a Reset that was sent.
func (b *box) awaitReset() error {
	done, err := await[wire.Done](b, wire.KindDone)
	if err == nil && done.Fault != "" {
		err = errors.New(done.Fault)
	}
	return err
}

// destroy returns once nothing in the box is alive.
func (b *box) destroy() error {
	b.hangUp(errors.New("the box was destroyed"))
	<-b.dead
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return b.raw.Remove(ctx)
}
