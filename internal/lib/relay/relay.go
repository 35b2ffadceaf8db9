// Package relay joins two connections.
package relay

import "io"

const bufferSize = 60 << 10

// Conn can be closed in one direction.
type Conn interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Join copies both ways, passing on the end of each direction, until both have ended. If either fails it
// closes both connections at once, and returns false.
func Join(a, b Conn) (clean bool) {
	pass := func(to, from Conn) bool {
		// The wrappers hide ReadFrom and WriteTo, which would bring a smaller buffer of their own.
		_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, bufferSize))
		if err == nil {
			_ = to.CloseWrite() // If the peer has gone, the other direction finds out.
			return true
		}
		_, _ = a.Close(), b.Close()
		return false
	}
	back := make(chan bool)
	go func() { back <- pass(a, b) }()
	forth := pass(b, a)
	return <-back && forth
}
