// Package guestconn is the worker's client of the guest in one box.
//
// Nothing that the guest sends is trusted. Its frames are bounded, and the connection is closed if the
// guest breaks the protocol or stops answering.
package guestconn

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/tunnel"
	"github.com/sandtrail/sandtrail/job"
)

// replyTimeout is how long the guest may take over any command other than running a program.
const replyTimeout = 20 * time.Second

var errNoAnswer = errors.New("the guest did not answer in time")

// reply is a frame that answers a command.
type reply struct {
	wire.Frame
	// buffer holds the payload of a Data frame.
	buffer *piece
}

func newReply(frame wire.Frame) reply {
	if frame.Kind != wire.KindData {
		return reply{Frame: wire.Frame{Kind: frame.Kind, Payload: bytes.Clone(frame.Payload)}}
	}
	buffer := newPiece()
	return reply{wire.Frame{Kind: frame.Kind, Payload: append(buffer[:0], frame.Payload...)}, buffer}
}

// recycle is called at most once, when the payload is no longer needed.
func (r reply) recycle() {
	if r.buffer != nil {
		pieces.Put(r.buffer)
	}
}

// Conn is a connection to one guest. Its commands must be given from one goroutine at a time.
type Conn struct {
	stream io.ReadWriteCloser
	out    *tunnel.Writer
	// tunnel is nil in a session. box is the connection that carries a session, or else this one.
	tunnel *tunnel.Tunnel
	box    *Conn
	// readyAt is when Hello arrived. The guest's own clock started no later.
	readyAt time.Time
	cores   []int

	replies    chan reply
	readerDone chan struct{}
	closed     chan struct{}
	closeOnce  sync.Once
	closeCause error // set before closed is closed

	mu      sync.Mutex
	running *execution
	denials []job.SecurityEvent
	egress  Egress
	// unserved counts the guest's streams for which serveStream has not yet read egress.
	unserved atomic.Int64
}

func newConn(stream io.ReadWriteCloser) *Conn {
	return &Conn{
		stream: stream, out: tunnel.NewWriter(stream),
		replies: make(chan reply, 2), readerDone: make(chan struct{}), closed: make(chan struct{}),
	}
}

// ErrNoGreeting says that the stream ended, or ctx did, before the guest was ready.
var ErrNoGreeting = errors.New("the guest did not greet")

// Open takes over a stream, and waits until the guest says that the box is ready. The Conn must be closed
// even if there is an error.
func Open(ctx context.Context, stream io.ReadWriteCloser) (*Conn, error) {
	c := newConn(stream)
	c.box, c.tunnel = c, tunnel.New(c.out, tunnel.Client, c.serveStream)
	go c.readFrames()
	defer context.AfterFunc(ctx, func() { c.abort(ctx.Err()) })()
	// Only ctx bounds this wait, since a VM may take longer to boot than a guest may take to answer.
	var hello wire.Hello
	first, err := c.awaitReply()
	if err == nil {
		hello, err = expect[wire.Hello](c, first.Frame, wire.KindHello)
	}
	switch {
	case err != nil:
		return c, fmt.Errorf("%w: %w", ErrNoGreeting, err)
	case hello.Version != wire.Version:
		return c, fmt.Errorf("the guest speaks version %d and this worker %d; install both from one build", hello.Version, wire.Version)
	case hello.Fault != "":
		return c, fmt.Errorf("the guest cannot confine jobs: %s", hello.Fault)
	}
	c.readyAt, c.cores = time.Now(), hello.Cores
	return c, nil
}

// Age is the time since the guest became ready.
func (c *Conn) Age() time.Duration { return time.Since(c.readyAt) }

// Cores lists the processors that the box may use.
func (c *Conn) Cores() []int { return c.cores }

// Alive reports whether the connection is still open.
func (c *Conn) Alive() bool {
	select {
	case <-c.closed:
		return false
	default:
		return true
	}
}

// Close closes the stream, which ends the guest, and waits for the goroutine that reads it.
func (c *Conn) Close() {
	c.abort(errors.New("the box was destroyed"))
	<-c.readerDone
}

// abort closes the stream without waiting. Commands fail with the first cause that it was given.
func (c *Conn) abort(cause error) {
	c.closeOnce.Do(func() {
		c.closeCause = cause
		close(c.closed)
		_ = c.stream.Close()
	})
}

// abortAfter aborts the connection unless the returned timer is stopped in time.
func (c *Conn) abortAfter(d time.Duration) *time.Timer {
	return time.AfterFunc(d, func() {
		c.box.abort(errNoAnswer)
		c.abort(errNoAnswer)
	})
}

func (c *Conn) readFrames() {
	defer close(c.readerDone)
	if c.tunnel != nil {
		defer c.tunnel.Break()
	}
	in := tunnel.NewReader(c.stream, wire.MaxReply)
	for {
		frame, err := in.Next()
		if err == nil {
			err = c.route(frame)
		}
		if err != nil {
			c.abort(err)
			return
		}
	}
}

func (c *Conn) route(frame wire.Frame) error {
	if frame.Kind.Tunnelled() && c.tunnel != nil {
		if frame.Kind == tunnel.KindOpen {
			c.unserved.Add(1)
		}
		return c.tunnel.Receive(frame)
	}
	switch frame.Kind {
	case wire.KindStdout, wire.KindStderr, wire.KindStdinAck, wire.KindStarted:
		c.mu.Lock()
		running := c.running
		c.mu.Unlock()
		if running == nil {
			return errors.New("the guest sent output while nothing ran")
		}
		return running.receive(frame)
	case wire.KindDenied:
		return c.addDenial(frame)
	case wire.KindExit:
		c.setRunning(nil)
	default:
	}
	select {
	case c.replies <- newReply(frame):
		return nil
	case <-c.closed:
		return c.closeCause
	}
}

func (c *Conn) setRunning(e *execution) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running = e
}

func (c *Conn) nextReply() (reply, error) {
	select {
	case frame := <-c.replies:
		return frame, nil
	default:
	}
	defer c.abortAfter(replyTimeout).Stop()
	return c.awaitReply()
}

func (c *Conn) awaitReply() (reply, error) {
	select {
	case frame := <-c.replies:
		return frame, nil
	case <-c.readerDone:
	}
	select {
	case frame := <-c.replies: // It came before the stream ended.
		return frame, nil
	default:
		return reply{}, c.closeCause
	}
}

func await[M any, P wire.Message[M]](c *Conn, kind wire.Kind) (message M, err error) {
	frame, err := c.nextReply()
	if err != nil {
		return message, err
	}
	return expect[M, P](c, frame.Frame, kind)
}

func expect[M any, P wire.Message[M]](c *Conn, frame wire.Frame, kind wire.Kind) (message M, err error) {
	if frame.Kind != kind {
		err = fmt.Errorf("the guest sent a frame of kind %d in place of %d", frame.Kind, kind)
	} else {
		message, err = wire.Decode[M, P](frame)
	}
	if err != nil {
		c.abort(err)
	}
	return message, err
}

func (c *Conn) addDenial(frame wire.Frame) error {
	denied, err := wire.Decode[wire.Denied](frame)
	if err != nil || !slices.Contains(wire.Watched, denied.Syscall) || denied.Count < 1 {
		return errors.New("the guest reported a system call that is not watched")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if at := slices.IndexFunc(c.denials, func(e job.SecurityEvent) bool { return e.Syscall == denied.Syscall }); at >= 0 {
		c.denials[at].Count += min(denied.Count, math.MaxInt64-c.denials[at].Count)
	} else {
		c.denials = append(c.denials, job.SecurityEvent{Type: job.SyscallDenied, Syscall: denied.Syscall, Count: denied.Count})
	}
	return nil
}

// TakeDenials returns the system calls that were denied since the last call. In a workspace they may be
// those of a process that an earlier job left running.
func (c *Conn) TakeDenials() (taken []job.SecurityEvent) {
	c.box.mu.Lock()
	defer c.box.mu.Unlock()
	taken, c.box.denials = c.box.denials, nil
	return taken
}

// SendReset asks the guest to remove all that a job left. AwaitReset returns the answer.
func (c *Conn) SendReset() {
	_ = c.out.Send(wire.Frame{Kind: wire.KindReset}) // A broken stream makes AwaitReset fail.
}

// AwaitReset returns nil if the box is clean, and so may serve another job.
func (c *Conn) AwaitReset() error {
	done, err := await[wire.Done](c, wire.KindDone)
	if err == nil && done.Fault != "" {
		err = errors.New(done.Fault)
	}
	return err
}
