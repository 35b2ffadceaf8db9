package netguard

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"time"
)

const (
	dialTimeout = 20 * time.Second
	// tryTimeout is for each of a name's addresses but the last.
	tryTimeout = 3 * time.Second
	// ownAge is how long the list of the host's addresses is trusted.
	ownAge = time.Second
)

// upstream is a connection that can be closed in one direction.
type upstream interface {
	net.Conn
	CloseWrite() error
}

// dial resolves a name once, and connects to an address that it has checked. It returns the last address
// that it considered.
func (g *Guard) dial(ctx context.Context, p policy, name string, port uint16) (upstream, netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	_, direct := g.noProxy.Match(name, port)
	addresses := g.hosts[name]
	if literal, err := netip.ParseAddr(name); err == nil {
		addresses = []netip.Addr{literal}
	}
	if addresses == nil && g.proxy != nil && g.proxyResolves && !direct {
		conn, err := g.tunnel(ctx, net.JoinHostPort(name, strconv.Itoa(int(port))))
		return conn, netip.Addr{}, err
	}
	var err error
	if addresses == nil {
		// With the last dot, the host's search domains cannot turn the name into another.
		if addresses, err = g.lookUp(ctx, "ip", name+"."); err != nil || len(addresses) == 0 {
			return nil, netip.Addr{}, fmt.Errorf("the name does not resolve: %s", dnsCause(err))
		}
	}
	own, err := g.ownAddresses()
	if err != nil {
		return nil, netip.Addr{}, fmt.Errorf("list the host's addresses: %w", err)
	}
	first := addresses[0].Unmap()
	addresses = slices.DeleteFunc(slices.Clone(addresses), func(a netip.Addr) bool { return !p.decideAddress(a, own).allowed })
	if len(addresses) == 0 {
		return nil, first, &Denial{name, port, p.decideAddress(first, own).reason}
	}
	for i := 0; ; i++ {
		address, last, patience := addresses[i].Unmap(), i == len(addresses)-1, tryTimeout
		if last {
			patience = dialTimeout
		}
		_, near := g.noProxy.MatchAddress(address)
		conn, err := g.try(ctx, netip.AddrPortFrom(address, port), direct || near, patience)
		if err == nil || last {
			return conn, address, err
		}
	}
}

// dnsCause leaves out the resolver's address, which is no business of a job's.
func dnsCause(err error) string {
	if failure, ok := errors.AsType[*net.DNSError](err); ok && !failure.IsNotFound {
		return "the resolver failed"
	}
	return "there is no such host"
}

func (g *Guard) try(ctx context.Context, target netip.AddrPort, direct bool, patience time.Duration) (upstream, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if g.proxy != nil && !direct {
		return g.tunnel(ctx, target.String())
	}
	return g.reach(ctx, target.String())
}

func (g *Guard) reach(ctx context.Context, target string) (upstream, error) {
	conn, err := g.connect(ctx, "tcp", target)
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		err = failure.Err
	}
	if err != nil {
		return nil, err
	}
	return conn.(upstream), nil
}

// tunnel asks the proxy for a connection.
func (g *Guard) tunnel(ctx context.Context, target string) (upstream, error) {
	conn, err := g.reach(ctx, HostPort(g.proxy))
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
	return buffered{conn, in}, nil
}

// buffered keeps what a server that speaks first sent along with the proxy's answer.
type buffered struct {
	upstream
	in *bufio.Reader
}

func (b buffered) Read(p []byte) (int, error) { return b.in.Read(p) }

func (g *Guard) ownAddresses() ([]netip.Addr, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Since(g.ownRead) < ownAge {
		return g.own, nil
	}
	listed, err := net.InterfaceAddrs()
	if err != nil {
		return nil, err
	}
	g.own, g.ownRead = nil, time.Now()
	for _, entry := range listed {
		if prefix, err := netip.ParsePrefix(entry.String()); err == nil {
			g.own = append(g.own, prefix.Addr().Unmap())
		}
	}
	return g.own, nil
}

// hold counts a connection against its host's limit, until release is called.
func (g *Guard) hold(name string) (release func(), ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open[name] >= g.limits.PerHost {
		return nil, false
	}
	g.open[name]++
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.open[name]--; g.open[name] == 0 {
			delete(g.open, name)
		}
	}, true
}
