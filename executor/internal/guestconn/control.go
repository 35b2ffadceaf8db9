package guestconn

import (
	"context"
	"errors"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

// maxInputBacklog is how much input may wait for a program before Control.Write blocks.
const maxInputBacklog = 256 << 10

// errEnded says that a program can take no more input.
var errEnded = errors.New("the process has ended, or its input has been closed")

// Control steers a program of a session while it runs. What is sent before its start waits for that. It is safe for
// concurrent use.
type Control struct {
	// Input is for the program's Command.
	Input *Pipe

	frames chan wire.Frame
	ended  chan struct{}
}

// NewControl returns a Control, whose End must be called once the program has ended or will not start.
func NewControl() *Control {
	return &Control{Input: NewPipe(), frames: make(chan wire.Frame, 16), ended: make(chan struct{})}
}

// End fails all further calls.
func (c *Control) End() {
	c.Input.Close()
	close(c.ended)
}

// Write adds to the program's input. It waits while the program leaves much of that unread.
func (c *Control) Write(ctx context.Context, data []byte) error {
	for {
		backlog, closed := c.Input.state()
		if closed {
			return errEnded
		} else if backlog < maxInputBacklog {
			c.Input.Send(data)
			return nil
		}
		select {
		case <-c.Input.taken:
		case <-c.ended:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Send passes a Signal or a Resize frame on to the guest.
func (c *Control) Send(ctx context.Context, frame wire.Frame) error {
	select {
	case c.frames <- frame:
		return nil
	case <-c.ended:
		return errEnded
	case <-ctx.Done():
		return ctx.Err()
	}
}
