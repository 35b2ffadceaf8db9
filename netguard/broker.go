package netguard

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sandtrail/sandtrail/internal/lib/relay"
)

// broker serves a job's plain HTTP requests for one credential. It follows no redirect: the job gets
// the answer, and may go there without the credential if its own rules allow that.
type broker struct {
	gate *Gate
	name string
	credential
	transport *http.Transport
	server    *http.Server
	arrivals  chan net.Conn
	clients   atomic.Int64
}

func (g *Gate) newBroker(name string) *broker {
	b := &broker{gate: g, name: name, credential: g.session.guard.credentials[name], arrivals: make(chan net.Conn)}
	p := g.policy
	p.anyName = true
	b.transport = g.transport(p, name)
	b.transport.TLSClientConfig = &tls.Config{RootCAs: b.roots}
	quiet := log.New(io.Discard, "", 0)
	proxy := &httputil.ReverseProxy{
		Transport: b.transport, FlushInterval: -1, ErrorLog: quiet, Rewrite: b.rewrite, ModifyResponse: b.conceal, ErrorHandler: b.fail,
	}
	b.server = &http.Server{
		ErrorLog: quiet, MaxHeaderBytes: 64 << 10, ReadHeaderTimeout: time.Minute,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if reason := decideRequest(r); reason != "" {
				b.refuse(w, Denied, reason)
				return
			}
			_ = http.NewResponseController(w).EnableFullDuplex()
			proxy.ServeHTTP(w, r)
		}),
	}
	g.tasks.Go(func() { _ = b.server.Serve(b) })
	return b
}

// transport makes its connections through the gate.
func (g *Gate) transport(p policy, credential string) *http.Transport {
	return &http.Transport{
		DisableCompression: true, TLSHandshakeTimeout: dialTimeout, IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: 16,
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			name, port, err := splitTarget(address)
			if denial, ok := errors.AsType[*Denial](err); ok {
				g.session.refuse(Entry{Destination: denial.Destination, Port: denial.Port, Decision: Denied, Reason: denial.Reason})
			}
			if err != nil {
				return nil, err
			}
			far, err := g.open(ctx, p, Entry{Destination: name, Port: port, Credential: credential}, nil)
			if err != nil {
				return nil, err
			}
			return far, nil
		},
	}
}

// decideRequest says why a request may not carry a credential, or returns "".
func decideRequest(r *http.Request) string {
	// Servers differ in what they take for a separator, and some decode a path twice.
	path := strings.NewReplacer("%2e", ".", "%2f", "/", "%5c", "/", `\`, "/", ";", "/").Replace(strings.ToLower(r.URL.Path))
	switch method := strings.ToUpper(r.Method); {
	case method == http.MethodTrace || method == "TRACK" || method == http.MethodConnect:
		return "the method " + method + " cannot carry a credential"
	case !strings.HasPrefix(path, "/") || slices.Contains(strings.Split(path, "/"), ".."):
		return "the path leaves the credential's base URL"
	}
	return ""
}

func (b *broker) rewrite(r *httputil.ProxyRequest) {
	r.SetURL(b.base)
	r.Out.Header.Set(b.Header, b.Value)
	r.Out.Header.Set("Accept-Encoding", "identity") // So that conceal can read the answer.
}

// conceal stars out the credential where an upstream quotes it, as some do in an error.
func (b *broker) conceal(response *http.Response) error {
	stars := bytes.Repeat([]byte("*"), len(b.token))
	for _, values := range response.Header {
		for i := range values {
			values[i] = strings.ReplaceAll(values[i], string(b.token), string(stars))
		}
	}
	if response.StatusCode != http.StatusSwitchingProtocols {
		response.Body = concealed{response.Body, b.token, stars}
	}
	return nil
}

// concealed holds nothing back between reads: a job could time that to guess the token byte by byte.
type concealed struct {
	io.ReadCloser
	token, stars []byte
}

func (c concealed) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	if bytes.Contains(p[:n], c.token) {
		copy(p, bytes.ReplaceAll(p[:n], c.token, c.stars))
	}
	return n, err
}

func (b *broker) fail(w http.ResponseWriter, _ *http.Request, err error) {
	if denial, ok := errors.AsType[*Denial](err); ok {
		http.Error(w, "sandtrail: "+denial.Error(), http.StatusForbidden)
	} else if unverified, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		b.refuse(w, Failed, "its certificate is not trusted: "+unverified.Err.Error())
	} else {
		// The error could quote what the upstream sent.
		http.Error(w, "sandtrail: the credential's upstream did not answer", http.StatusBadGateway)
	}
}

func (b *broker) refuse(w http.ResponseWriter, decision Decision, reason string) {
	b.note(decision, reason)
	http.Error(w, "sandtrail: "+reason, map[Decision]int{Denied: http.StatusForbidden, Failed: http.StatusBadGateway}[decision])
}

func (b *broker) note(decision Decision, reason string) {
	if b.gate.enter() {
		defer b.gate.tasks.Done()
		name, port, _ := splitTarget(HostPort(b.base))
		b.gate.session.refuse(Entry{Destination: name, Port: port, Credential: b.name, Decision: decision, Reason: reason})
	}
}

// Broker serves a program's HTTP connection to a credential's local address until it ends. It closes conn.
func (g *Gate) Broker(conn Conn, credential string) {
	defer conn.Close()
	b := g.brokers[credential]
	if b == nil || !g.enter() {
		return
	}
	defer g.tasks.Done()
	defer b.clients.Add(-1)
	if b.clients.Add(1) > int64(g.session.guard.limits.Connections) {
		b.note(Denied, "the job has as many connections open as it may; close some first")
		return
	}
	defer context.AfterFunc(g.ctx, func() { _ = conn.Close() })()
	// The server needs deadlines, which a pipe has.
	near, far := net.Pipe()
	defer near.Close()
	select {
	case b.arrivals <- far:
		relay.Join(conn, pipeEnd{near})
	case <-g.ctx.Done():
	}
}

// pipeEnd takes the end of a client's requests for the end of its connection, as net/http does.
type pipeEnd struct{ net.Conn }

func (p pipeEnd) CloseWrite() error { return p.Close() }

// Accept, Close and Addr make the broker its server's listener.
func (b *broker) Accept() (net.Conn, error) {
	select {
	case conn := <-b.arrivals:
		return conn, nil
	case <-b.gate.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (b *broker) Close() error   { return nil }
func (b *broker) Addr() net.Addr { return new(net.TCPAddr) }

func (b *broker) close() {
	_ = b.server.Close()
	b.transport.CloseIdleConnections()
}
