package netguard

import (
	"cmp"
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
	egress *Egress
	name   string
	credential
	// repository is nil for a credential that the job has named by itself. name is empty for a public one.
	repository *Repository
	transport  *http.Transport
	server     *http.Server
	incoming   chan net.Conn
	clients    atomic.Int64
}

var quiet = log.New(io.Discard, "", 0)

// start has the broker serve, with its connections checked against p.
func (b *broker) start(p policy) *broker {
	b.incoming, b.transport = make(chan net.Conn), b.egress.transport(p, b.name)
	b.transport.TLSClientConfig = &tls.Config{RootCAs: b.roots}
	b.server = &http.Server{ErrorLog: quiet, MaxHeaderBytes: 64 << 10, ReadHeaderTimeout: time.Minute, Handler: b}
	b.egress.tasks.Go(func() { _ = b.server.Serve(b) })
	return b
}

func (b *broker) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	reason, public := b.decideScope(r, b.repository)
	if reason = cmp.Or(decideRequest(r), reason); reason != "" {
		b.refuse(w, Denied, reason)
		return
	}
	var token string
	if !public {
		var err error
		if token, err = b.authorize(r); err != nil {
			b.refuse(w, Failed, err.Error())
			return
		}
	}
	_ = http.NewResponseController(w).EnableFullDuplex()
	(&httputil.ReverseProxy{
		Transport: b.transport, FlushInterval: -1, ErrorLog: quiet, ErrorHandler: b.fail,
		Rewrite: func(proxied *httputil.ProxyRequest) {
			if proxied.SetURL(b.base); token != "" {
				// The job could have named these as hop-by-hop, which removes them.
				proxied.Out.Header.Set(b.Header, r.Header.Get(b.Header))
				proxied.Out.Header.Set("Accept-Encoding", r.Header.Get("Accept-Encoding"))
			}
		},
		ModifyResponse: func(response *http.Response) error { return maskCredential(response, token) },
	}).ServeHTTP(w, r)
}

// authorize adds the credential to a request, and returns what must be masked in the response.
func (b *broker) authorize(r *http.Request) (token string, err error) {
	value, token, err := b.value()
	if err != nil {
		return "", errors.New("the worker cannot read the credential's value") // The cause names a file of the operator's.
	}
	r.Header.Set(b.Header, value)
	r.Header.Set("Accept-Encoding", "identity") // So that maskCredential can read the response.
	return token, nil
}

// transport returns an HTTP transport whose connections are checked against p and reported.
func (eg *Egress) transport(p policy, credential string) *http.Transport {
	return &http.Transport{
		DisableCompression: true, TLSHandshakeTimeout: dialTimeout, IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: 16,
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			name, port, err := splitTarget(address)
			if denial, ok := errors.AsType[*Denial](err); ok {
				eg.session.reportRefusal(Entry{Destination: denial.Destination, Port: denial.Port, Decision: Denied, Reason: denial.Reason})
			}
			if err != nil {
				return nil, err
			}
			far, err := eg.open(ctx, p, Entry{Destination: name, Port: port, Credential: credential}, nil)
			if err != nil {
				return nil, err
			}
			return far, nil
		},
	}
}

// decideRequest returns the reason that a request may not carry a credential, or "" if it may.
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
	b.reportRefusal(decision, reason)
	http.Error(w, "sandtrail: "+reason, map[Decision]int{Denied: http.StatusForbidden, Failed: http.StatusBadGateway}[decision])
}

func (b *broker) reportRefusal(decision Decision, reason string) {
	if b.egress.startTask() {
		defer b.egress.tasks.Done()
		name, port, _ := splitTarget(HostPort(b.base))
		b.egress.session.reportRefusal(Entry{Destination: name, Port: port, Credential: b.name, Decision: decision, Reason: reason})
	}
}

// Broker serves a program's HTTP connection to a credential's local address until it ends. It closes conn.
func (eg *Egress) Broker(conn Conn, credential string) {
	defer conn.Close()
	b := eg.brokers[credential]
	if b == nil || !eg.startTask() {
		return
	}
	defer eg.tasks.Done()
	defer b.clients.Add(-1)
	if b.clients.Add(1) > int64(eg.session.guard.limits.Connections) {
		b.reportRefusal(Denied, "the job has as many connections open as it may; close some first")
		return
	}
	defer context.AfterFunc(eg.ctx, func() { _ = conn.Close() })()
	// The server needs deadlines, which a pipe has.
	near, far := net.Pipe()
	defer near.Close()
	select {
	case b.incoming <- far:
		relay.Join(conn, pipeEnd{near})
	case <-eg.ctx.Done():
	}
}

// pipeEnd closes the whole pipe when the client closes its writing side, because net/http treats that as the end of the
// connection anyway.
type pipeEnd struct{ net.Conn }

func (p pipeEnd) CloseWrite() error { return p.Close() }

// Accept, Close and Addr make the broker its server's listener.
func (b *broker) Accept() (net.Conn, error) {
	select {
	case conn := <-b.incoming:
		return conn, nil
	case <-b.egress.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (b *broker) Close() error   { return nil }
func (b *broker) Addr() net.Addr { return new(net.TCPAddr) }

func (b *broker) close() {
	_ = b.server.Close()
	b.transport.CloseIdleConnections()
}
