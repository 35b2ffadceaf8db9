package netguard

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"
)

const (
	dialTimeout = 20 * time.Second
	// tryTimeout is for each of a name's addresses but the last.
	tryTimeout = 3 * time.Second
	// hostAddressesTTL is how long the list of the host's addresses is trusted.
	hostAddressesTTL = time.Second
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
		conn, err := g.dialThroughProxy(ctx, net.JoinHostPort(name, strconv.Itoa(int(port))))
		return conn, netip.Addr{}, err
	}
	var err error
	if addresses == nil {
		// The trailing dot keeps the host's search domains from turning the name into another one.
		if addresses, err = g.lookUp(ctx, "ip", name+"."); err != nil || len(addresses) == 0 {
			return nil, netip.Addr{}, fmt.Errorf("the name does not resolve: %s", dnsCause(err))
		}
	}
	hostAddresses, err := g.listHostAddresses()
	if err != nil {
		return nil, netip.Addr{}, fmt.Errorf("list the host's addresses: %w", err)
	}
	first := addresses[0].Unmap()
	addresses = slices.DeleteFunc(slices.Clone(addresses), func(a netip.Addr) bool { return !p.decideAddress(a, hostAddresses).allowed })
	if len(addresses) == 0 {
		return nil, first, &Denial{name, port, p.decideAddress(first, hostAddresses).reason}
	}
	for i := 0; ; i++ {
		address, last, timeout := addresses[i].Unmap(), i == len(addresses)-1, tryTimeout
		if last {
			timeout = dialTimeout
		}
		_, bypassProxy := g.noProxy.MatchAddress(address)
		conn, err := g.dialAddress(ctx, netip.AddrPortFrom(address, port), direct || bypassProxy, timeout)
		if err == nil || last {
			return conn, address, err
		}
	}
}

// dnsCause describes a failed look-up without revealing the resolver's address to the job.
func dnsCause(err error) string {
	if failure, ok := errors.AsType[*net.DNSError](err); ok && !failure.IsNotFound {
		return "the resolver failed"
	}
	return "there is no such host"
}

func (g *Guard) dialAddress(ctx context.Context, target netip.AddrPort, direct bool, timeout time.Duration) (upstream, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if g.proxy != nil && !direct {
		return g.dialThroughProxy(ctx, target.String())
	}
	return g.dialTCP(ctx, target.String())
}

func (g *Guard) dialTCP(ctx context.Context, target string) (upstream, error) {
	conn, err := g.connect(ctx, "tcp", target)
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		err = failure.Err
	}
	if err != nil {
		return nil, err
	}
	return conn.(upstream), nil
}

func (g *Guard) listHostAddresses() ([]netip.Addr, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Since(g.hostAddressesAt) < hostAddressesTTL {
		return g.hostAddresses, nil
	}
	listed, err := net.InterfaceAddrs()
	if err != nil {
		return nil, err
	}
	g.hostAddresses, g.hostAddressesAt = nil, time.Now()
	for _, entry := range listed {
		if prefix, err := netip.ParsePrefix(entry.String()); err == nil {
			g.hostAddresses = append(g.hostAddresses, prefix.Addr().Unmap())
		}
	}
	return g.hostAddresses, nil
}

// acquireHostSlot counts a connection against its host's limit, until release is called.
func (g *Guard) acquireHostSlot(name string) (release func(), ok bool) {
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
