// Package wsconn carries a TCP connection's bytes over a WebSocket. They travel as binary messages, and an empty one
// ends its direction.
package wsconn

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/coder/websocket"
)

// Conn implements relay.Conn. One goroutine may read while another writes.
type Conn struct {
	socket  *websocket.Conn
	message io.Reader
	// empty says that nothing has been read of the present message.
	empty           bool
	gotEnd, sentEnd atomic.Bool
}

// New takes a socket over.
func New(socket *websocket.Conn) *Conn {
	socket.SetReadLimit(-1) // No message is held whole.
	return &Conn{socket: socket}
}

func (c *Conn) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil && len(p) > 0 {
		if c.gotEnd.Load() {
			return 0, io.EOF
		} else if c.message == nil {
			if _, c.message, err = c.socket.Reader(context.Background()); err != nil {
				return 0, fmt.Errorf("the connection was cut: %v", err) //nolint:errorlint // It may wrap io.EOF.
			}
			c.empty = true
		}
		n, err = c.message.Read(p)
		if c.empty = c.empty && n == 0; err == io.EOF { //nolint:errorlint // Only the bare value ends a message.
			c.message, err = nil, nil
			c.gotEnd.Store(c.empty)
		}
	}
	return n, err
}

func (c *Conn) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	} else if err := c.socket.Write(context.Background(), websocket.MessageBinary, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// CloseWrite tells the other end that no more follows.
func (c *Conn) CloseWrite() error {
	c.sentEnd.Store(true)
	return c.socket.Write(context.Background(), websocket.MessageBinary, nil)
}

// Close cuts the socket, unless both directions have ended.
func (c *Conn) Close() error {
	if c.gotEnd.Load() && c.sentEnd.Load() {
		return c.socket.Close(websocket.StatusNormalClosure, "")
	}
	return c.socket.CloseNow()
}
