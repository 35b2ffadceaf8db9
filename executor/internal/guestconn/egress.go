package guestconn

import (
	"encoding/binary"
	"io"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/tunnel"
)

// NetConn is a program's end of a network connection.
type NetConn = interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Egress decides on a job's connections and carries them. executor.Egress documents the methods.
type Egress interface {
	Ports(name string) []uint16
	Carry(conn NetConn, name string, port uint16)
	Broker(conn NetConn, credential string)
}

// SetEgress gives the box a network, with a listener for each named credential. A nil egress takes it away.
func (c *Conn) SetEgress(egress Egress, credentials []string) {
	c.box.mu.Lock()
	c.box.egress = egress
	c.box.mu.Unlock()
	if egress != nil {
		c.out.Queue(wire.Encode(wire.KindNetwork, wire.Network{Credentials: credentials}))
	}
}

// HasUnservedStreams reports whether the guest has opened a stream that would still get the next SetEgress's network.
func (c *Conn) HasUnservedStreams() bool { return c.box.unserved.Load() > 0 }

// serveStream handles a stream that the guest has opened: a connection, or the look-up of a name.
func (c *Conn) serveStream(stream *tunnel.Stream, purpose []byte) {
	request, err := wire.Decode[wire.Open](wire.Frame{Kind: tunnel.KindOpen, Payload: purpose})
	c.mu.Lock()
	egress := c.egress
	c.mu.Unlock()
	c.unserved.Add(-1)
	switch {
	case egress == nil || err != nil:
	case request.Credential != "":
		egress.Broker(stream, request.Credential)
	case request.Port != 0:
		egress.Carry(stream, request.Name, request.Port)
	default:
		var answer []byte
		for _, port := range egress.Ports(request.Name) {
			answer = binary.BigEndian.AppendUint16(answer, port)
		}
		if _, err := stream.Write(answer); err == nil {
			_ = stream.CloseWrite()
		}
	}
}
