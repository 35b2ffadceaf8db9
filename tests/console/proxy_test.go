package console_test

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
)

const proxyPath = "/sandtrail"

// proxy is a reverse proxy with TLS, through which a test can make the API fail.
type proxy struct {
	url    string
	target atomic.Pointer[url.URL]
	fault  atomic.Pointer[fault]
	// disconnect breaks the connections that are open.
	disconnect func()
}

// fault handles the requests whose path has a part.
type fault struct {
	part   string
	handle func(w http.ResponseWriter, r *http.Request, api http.Handler)
}

func newProxy(t testing.TB, target *url.URL) *proxy {
	p, quiet := new(proxy), log.New(io.Discard, "", 0)
	p.target.Store(target)
	api := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(p.target.Load()) }, ErrorLog: quiet}
	server := httptest.NewUnstartedServer(http.StripPrefix(proxyPath, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if f := p.fault.Load(); f != nil && strings.Contains(r.URL.Path, f.part) {
			f.handle(w, r, api)
		} else {
			api.ServeHTTP(w, r)
		}
	})))
	server.EnableHTTP2, server.Config.ErrorLog = true, quiet
	server.StartTLS()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	p.url, p.disconnect = server.URL+proxyPath, server.CloseClientConnections
	return p
}

// refuse answers the requests whose path has a part with a status, until restore is called.
func (p *proxy) refuse(part string, status int) (restore func()) {
	p.fault.Store(&fault{part, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(status) }})
	return func() { p.fault.Store(nil) }
}

// hang holds them instead.
func (p *proxy) hang(part string) (restore func()) {
	released := make(chan struct{})
	p.fault.Store(&fault{part, func(w http.ResponseWriter, r *http.Request, api http.Handler) {
		select {
		case <-released:
			api.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	}})
	return func() { close(released) }
}
