package guestconn

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

const (
	// leaseInterval is how often a running program's lease is passed on to the guest.
	leaseInterval = 500 * time.Millisecond
	// killGrace is how long after a program should have ended the worker gives up on the guest.
	killGrace = 5 * time.Second
)

// Command is a program to run, and where its streams go.
type Command struct {
	Exec wire.Exec
	// Stdin is nil for no input.
	Stdin Content
	// Pipe, if set, replaces Stdin with what another program writes.
	Pipe *Pipe
	// Control, if set, brings further frames for the program.
	Control *Control
	// Output must not keep data. It may block, which holds the program back.
	Output func(stream job.Stream, data []byte)
	// Started, if set, is told the id of a session's process. It is called at most once, before Output.
	Started func(pid int)
	// Lease returns the time by which the program must be dead. It is asked again every leaseInterval.
	Lease func() time.Time
	// Tick is called every leaseInterval while the program runs.
	Tick func()
	// ResetAfter stands for a SendReset after the program, and saves its round trip.
	ResetAfter bool
}

// execution is a Command under way.
type execution struct {
	Command
	// input reads Stdin into buffer.
	input    io.Reader
	buffer   *piece
	acks     chan struct{}
	received int64
	// watchdog aborts the connection at deadline. It is paused while Output blocks, which is not the guest's fault.
	watchdog *time.Timer
	deadline time.Time
}

// InputError is a failure to read a program's Stdin. The box is not at fault, and no program is running in it.
type InputError struct{ error }

func (e InputError) Unwrap() error { return e.error }

// Run returns the program's Exit, an InputError, or another error if the box was lost. If ctx ends, the program is killed.
func (c *Conn) Run(ctx context.Context, command Command) (wire.Exit, error) {
	e := &execution{Command: command, acks: make(chan struct{}, wire.StdinWindow)}
	if e.Stdin != nil && e.Pipe == nil {
		input, err := e.Stdin.Open(ctx)
		if err != nil {
			return wire.Exit{}, InputError{fmt.Errorf("read standard input: %w", err)}
		}
		defer input.Close()
		e.input, e.buffer = input, newPiece()
		defer pieces.Put(e.buffer)
	}
	e.deadline = time.Now().Add(e.Exec.Wall + killGrace)
	e.watchdog = c.abortAfter(time.Until(e.deadline))
	defer e.watchdog.Stop()
	c.setRunning(e)

	lease := func() wire.Lease { return wire.Lease{Until: e.Lease().Sub(c.readyAt)} }
	e.Exec.Lease = lease()
	c.out.Queue(wire.Encode(wire.KindExec, e.Exec))
	if e.ResetAfter {
		c.out.Queue(wire.Frame{Kind: wire.KindReset})
	}
	inputOpen, window := true, wire.StdinWindow
	sendInput := func() {
		for inputOpen && window > 0 {
			data, last, err := e.nextInput()
			if err != nil {
				c.abort(fmt.Errorf("read standard input: %w", err)) // The program must not see an early end.
				inputOpen = false
				return
			}
			if len(data) > 0 {
				c.out.Queue(wire.Frame{Kind: wire.KindStdin, Payload: data})
				window--
			}
			if inputOpen = !last; last {
				c.out.Queue(wire.Frame{Kind: wire.KindStdin})
			} else if len(data) == 0 {
				return
			}
		}
	}
	sendInput()
	var piped <-chan struct{}
	if e.Pipe != nil {
		piped = e.Pipe.ready
	}

	var steering <-chan wire.Frame
	if e.Control != nil {
		steering = e.Control.frames
	}
	ticker := time.NewTicker(leaseInterval)
	defer ticker.Stop()
	for cancelled := ctx.Done(); ; {
		if err := c.out.Flush(); err != nil {
			c.abort(err)
		}
		select {
		case frame := <-c.replies:
			return expect[wire.Exit](c, frame.Frame, wire.KindExit)
		case <-c.readerDone:
			return wire.Exit{}, c.closeCause
		case <-e.acks:
			window++
			sendInput()
		case <-piped:
			sendInput()
		case frame := <-steering:
			c.out.Queue(frame)
		case <-ticker.C:
			c.out.Queue(wire.Encode(wire.KindExtend, lease()))
			e.Tick()
		case <-cancelled:
			cancelled = nil
			c.out.Queue(wire.Frame{Kind: wire.KindKill})
			defer c.abortAfter(killGrace).Stop() //nolint:gocritic // This case is taken once.
		}
	}
}

// nextInput returns as much input as fits in a frame, and whether that is the last of it.
func (e *execution) nextInput() (data []byte, last bool, err error) {
	switch {
	case e.Pipe != nil:
		data, last = e.Pipe.take()
		return data, last, nil
	case e.input == nil:
		return nil, true, nil
	}
	n, err := fill(e.input, e.buffer[:])
	if errors.Is(err, io.EOF) {
		return e.buffer[:n], true, nil
	}
	return e.buffer[:n], false, err
}

// receive runs on the goroutine that reads the stream, so a slow store holds the program back instead of filling memory.
func (e *execution) receive(frame wire.Frame) error {
	if frame.Kind == wire.KindStdinAck {
		select {
		case e.acks <- struct{}{}:
			return nil
		default:
			return errors.New("the guest acknowledged input that was never sent")
		}
	}
	if frame.Kind == wire.KindStarted {
		started, err := wire.Decode[wire.Started](frame)
		if tell := e.Started; tell != nil && started.PID > 0 && started.PID <= math.MaxInt32 {
			e.Started = nil
			tell(started.PID)
		}
		return err
	}
	if e.received += int64(len(frame.Payload)); e.received > e.Exec.Output {
		return errors.New("the guest sent output past the limit")
	}
	stream := job.Stdout
	if frame.Kind == wire.KindStderr {
		stream = job.Stderr
	}
	if e.watchdog.Stop() {
		left := time.Until(e.deadline)
		defer func() {
			e.deadline = time.Now().Add(left)
			e.watchdog.Reset(left)
		}()
	}
	e.Output(stream, frame.Payload)
	return nil
}
