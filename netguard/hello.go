package netguard

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"
)

const (
	helloTimeout = 10 * time.Second
	maxHelloSize = 64 << 10
)

// readHello returns the server's name in a TLS hello, and the bytes that it consumed.
func readHello(from io.Reader) (serverName string, read []byte, isTLS bool) {
	var seen bytes.Buffer
	_ = tls.Server(readOnlyConn{from: io.TeeReader(io.LimitReader(from, maxHelloSize), &seen)}, &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			serverName, isTLS = hello.ServerName, true
			return nil, errors.ErrUnsupported
		},
	}).HandshakeContext(context.Background()) // The caller bounds the reads.
	return serverName, seen.Bytes(), isTLS
}

// readOnlyConn lets crypto/tls read a hello, and drops its answer. A handshake calls no other method.
type readOnlyConn struct {
	net.Conn
	from io.Reader
}

func (e readOnlyConn) Read(p []byte) (int, error)  { return e.from.Read(p) }
func (e readOnlyConn) Write(p []byte) (int, error) { return len(p), nil }
