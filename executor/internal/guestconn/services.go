package guestconn

import (
	"context"
	"encoding/binary"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/tunnel"
)

// OpenService opens a stream to one of the guest's services. It is closed when ctx ends, or done is called. Unlike
// commands, services may be used from any goroutine.
func (c *Conn) OpenService(ctx context.Context, service wire.Service) (stream *tunnel.Stream, done func()) {
	stream = c.tunnel.Open([]byte(service))
	stop := context.AfterFunc(ctx, func() { _ = stream.Close() })
	return stream, func() {
		stop()
		_ = stream.Close()
	}
}

// Session returns a connection of its own to the same guest, for one job in a workspace. It must be closed.
func (c *Conn) Session() *Conn {
	session := newConn(c.tunnel.Open([]byte(wire.ServiceSession)))
	session.box, session.readyAt, session.cores = c, c.readyAt, c.cores
	go session.readFrames()
	return session
}

// HasProcesses reports whether a job's process is alive in the box.
func (c *Conn) HasProcesses() (bool, error) { return c.ask(wire.ServiceCount) }

// KillProcesses returns once no job's process is alive in the box, and reports whether any was.
func (c *Conn) KillProcesses() (bool, error) { return c.ask(wire.ServiceKill) }

func (c *Conn) ask(service wire.Service) (yes bool, err error) {
	defer c.abortAfter(replyTimeout).Stop()
	stream, done := c.OpenService(context.Background(), service)
	defer done()
	err = binary.Read(stream, binary.BigEndian, &yes)
	return yes, err
}
