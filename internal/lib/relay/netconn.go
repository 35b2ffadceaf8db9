package relay

import (
	"io"
	"net"
	"time"
)

// NetConn makes a stream a net.Conn, for a library that needs one but uses neither its addresses nor its deadlines.
type NetConn struct{ io.ReadWriteCloser }

// LocalAddr implements net.Conn.
func (NetConn) LocalAddr() net.Addr { return &net.TCPAddr{} }

// RemoteAddr implements net.Conn.
func (NetConn) RemoteAddr() net.Addr { return &net.TCPAddr{} }

// SetDeadline does nothing.
func (NetConn) SetDeadline(time.Time) error { return nil }

// SetReadDeadline does nothing.
func (NetConn) SetReadDeadline(time.Time) error { return nil }

// SetWriteDeadline does nothing.
func (NetConn) SetWriteDeadline(time.Time) error { return nil }
