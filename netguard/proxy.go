package netguard

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
)

// dialThroughProxy asks the proxy for a connection.
func (g *Guard) dialThroughProxy(ctx context.Context, target string) (upstream, error) {
	conn, err := g.dialTCP(ctx, HostPort(g.proxy))
	if err != nil {
		return nil, fmt.Errorf("reach the proxy: %w", err)
	}
	if g.proxy.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: g.proxy.Hostname()})
	}
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{}}
	if user := g.proxy.User; user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	in := bufio.NewReader(conn)
	if err = request.Write(conn); err == nil {
		var response *http.Response
		if response, err = http.ReadResponse(in, request); err == nil && response.StatusCode != http.StatusOK { //nolint:bodyclose // The body is the tunnel.
			err = fmt.Errorf("it answered %d", response.StatusCode)
		}
	}
	if !stop() || err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("the proxy gave no connection: %w", cmp.Or(ctx.Err(), err))
	}
	return bufferedConn{conn, in}, nil
}

// bufferedConn keeps the bytes that were read past the proxy's response, which a server that speaks first may already
// have sent.
type bufferedConn struct {
	upstream
	in *bufio.Reader
}

func (b bufferedConn) Read(p []byte) (int, error) { return b.in.Read(p) }
