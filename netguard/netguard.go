// Package netguard decides which outbound connections are allowed, proxies them, and reports each one.
//
// A Guard holds the operator's policy for one process. Each job gets a Session, which applies its limits and reports
// its connections, and one Egress for each set of rules that it runs under.
package netguard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/internal/lib/hostrule"
)

// Config is the operator's policy. An error about a field calls it by the name of its setting.
type Config struct {
	// Allow, if not empty, bounds what any job may allow itself. Deny holds for every connection.
	Allow, Deny []string
	// AllowAddresses opens ranges that are not public.
	AllowAddresses []string
	// Hosts holds name=address entries, which answer before DNS.
	Hosts []string
	// TLSPorts are those on which a client's SNI must agree with the name. The default is 443 and 8443.
	TLSPorts []uint16

	// Proxy is the URL of an HTTP proxy for all but the hosts in NoProxy. It is asked for the address that
	// was checked, unless ProxyResolves leaves resolving, and so the checks of addresses, to it.
	Proxy         string
	NoProxy       []string
	ProxyResolves bool

	Limits      Limits
	Credentials map[string]Credential
}

// Limits bound a job's use of the network. A zero field takes its default.
type Limits struct {
	// Connections are those open at once. The default is 128.
	Connections int
	// Rate is new connections a second. Four seconds' worth may come at once. The default is 100.
	Rate int
	// Bytes counts both directions. The default is 2 GiB.
	Bytes int64
	// PerHost bounds the connections that all of a Guard's jobs have open to one host. The default is 512.
	PerHost int
}

// Denial is the error for a connection that policy or a limit refused.
type Denial struct {
	Destination string
	Port        uint16
	Reason      string
}

func (d *Denial) Error() string {
	return fmt.Sprintf("%s was refused: %s", net.JoinHostPort(d.Destination, strconv.Itoa(int(d.Port))), d.Reason)
}

// Guard enforces the operator's policy on one process's connections. It is safe for concurrent use.
type Guard struct {
	policy      policy
	hosts       map[string][]netip.Addr
	tlsPorts    []uint16
	limits      Limits
	credentials map[string]credential

	proxy         *url.URL
	noProxy       hostrule.List
	proxyResolves bool

	// lookUp and connect are the only access to the network, so that tests can replace them.
	lookUp  func(ctx context.Context, network, name string) ([]netip.Addr, error)
	connect func(ctx context.Context, network, address string) (net.Conn, error)

	mu              sync.Mutex
	open            map[string]int
	hostAddresses   []netip.Addr
	hostAddressesAt time.Time
}

// New checks every rule. It opens nothing.
func New(config Config) (*Guard, error) {
	l := config.Limits
	g := &Guard{
		hosts: map[string][]netip.Addr{}, tlsPorts: config.TLSPorts, credentials: map[string]credential{}, open: map[string]int{},
		limits:        Limits{cmp.Or(l.Connections, 128), cmp.Or(l.Rate, 100), cmp.Or(l.Bytes, 2<<30), cmp.Or(l.PerHost, 512)},
		proxyResolves: config.ProxyResolves, lookUp: net.DefaultResolver.LookupNetIP, connect: new(net.Dialer).DialContext,
	}
	if g.tlsPorts == nil {
		g.tlsPorts = []uint16{443, 8443}
	}
	if min(int64(l.Connections), int64(l.Rate), l.Bytes, int64(l.PerHost)) < 0 {
		return nil, errors.New("netguard.limits: none may be negative")
	}
	var err error
	if g.policy.operatorAllow, err = hostrule.ParseAllow(config.Allow); err != nil {
		return nil, fmt.Errorf("netguard.allow: %w", err)
	}
	if g.policy.operatorDeny, err = hostrule.ParseDeny(config.Deny); err != nil {
		return nil, fmt.Errorf("netguard.deny: %w", err)
	}
	if g.noProxy, err = hostrule.ParseDeny(config.NoProxy); err != nil {
		return nil, fmt.Errorf("netguard.no_proxy: %w", err)
	}
	for _, entry := range config.AllowAddresses {
		opened, err := hostrule.ParseRange(entry)
		if err != nil {
			return nil, fmt.Errorf("netguard.allow_addresses: %w", err)
		}
		g.policy.allowedRanges = append(g.policy.allowedRanges, opened)
	}
	for _, entry := range config.Hosts {
		left, right, _ := strings.Cut(entry, "=")
		name, nameErr := hostrule.Normalise(strings.TrimSpace(left))
		address, err := netip.ParseAddr(strings.TrimSpace(right))
		if nameErr != nil || err != nil {
			return nil, fmt.Errorf("netguard.hosts: %.80q is not NAME=ADDRESS", entry)
		}
		g.hosts[name] = append(g.hosts[name], address)
	}
	if config.Proxy != "" {
		if g.proxy, err = url.Parse(config.Proxy); err != nil || g.proxy.Hostname() == "" || defaultPorts[g.proxy.Scheme] == "" {
			return nil, errors.New("netguard.proxy: must be a URL such as http://HOST:PORT")
		}
	}
	for name, c := range config.Credentials {
		if g.credentials[name], err = c.prepare(); err != nil {
			return nil, fmt.Errorf("credentials.%s: %w", name, err)
		}
	}
	return g, nil
}

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// HostPort returns the HOST:PORT that an http or https URL leads to.
func HostPort(u *url.URL) string {
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPorts[u.Scheme]))
}

// DialContext makes a TCP connection on the operator's own behalf, to a name or an address: no allow list
// applies, but the deny list, the checks of addresses and the proxy do. A refusal is a *Denial.
func (g *Guard) DialContext(ctx context.Context, _, address string) (net.Conn, error) {
	p := g.policy.withAnyName()
	name, port, err := splitTarget(address)
	if err != nil {
		return nil, err
	}
	if v := p.decideName(name, port); !v.allowed {
		return nil, &Denial{name, port, v.reason}
	}
	conn, _, err := g.dial(ctx, p, name, port)
	return conn, err
}

// splitTarget returns a normalised name, or an address as text.
func splitTarget(target string) (name string, port uint16, err error) {
	host, digits, err := net.SplitHostPort(target)
	if err != nil {
		return "", 0, err
	}
	number, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return "", 0, fmt.Errorf("%.20q is not a port", digits)
	}
	if address, err := netip.ParseAddr(host); err == nil {
		return address.String(), uint16(number), nil
	}
	if name, err = hostrule.Normalise(host); err != nil {
		return "", 0, &Denial{printable(host), uint16(number), "it " + err.Error()}
	}
	return name, uint16(number), nil
}

// printable shortens and escapes an invalid host name, so that it is safe to store and show.
func printable(text string) string {
	quoted := fmt.Sprintf("%+.300q", text)
	return quoted[1 : len(quoted)-1]
}
