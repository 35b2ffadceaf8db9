package netguard

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/internal/lib/hostrule"
	"github.com/sandtrail/sandtrail/internal/lib/relay"
)

// Conn is a program's end of a connection. Close, before both directions have ended, resets it.
type Conn = interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Rules are what one part of a job may reach.
type Rules struct {
	Allow, Deny []string
	// Setting names Allow in the reasons, such as "network.allow".
	Setting string
	// Credentials are used as Tenant.
	Credentials []string
	Tenant      string
}

// Gate is a way out under one set of rules. It is safe for concurrent use.
type Gate struct {
	session *Session
	policy  policy
	brokers map[string]*broker

	ctx  context.Context //nolint:containedctx // It ends the gate's connections.
	stop context.CancelFunc
	// mu orders the start of a task before Close's wait for them.
	mu    sync.Mutex
	tasks sync.WaitGroup
}

// Gate returns a Gate, which must be closed.
func (s *Session) Gate(rules Rules) (*Gate, error) {
	g := &Gate{session: s, policy: s.guard.policy, brokers: map[string]*broker{}}
	var allowErr, denyErr error
	g.policy.setting = rules.Setting
	g.policy.allow, allowErr = hostrule.ParseAllow(rules.Allow)
	g.policy.deny, denyErr = hostrule.ParseDeny(rules.Deny)
	if err := errors.Join(allowErr, denyErr, s.guard.Permits(rules.Tenant, rules.Credentials)); err != nil {
		return nil, err
	}
	g.ctx, g.stop = context.WithCancel(context.Background())
	for _, name := range rules.Credentials {
		g.brokers[name] = g.newBroker(name)
	}
	return g, nil
}

// Close ends the gate's connections, and returns once each has been reported.
func (g *Gate) Close() {
	g.mu.Lock()
	g.stop()
	g.mu.Unlock()
	for _, b := range g.brokers {
		b.close()
	}
	g.tasks.Wait()
}

// enter starts a task that Close waits for, unless it is too late.
func (g *Gate) enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() == nil {
		g.tasks.Add(1)
	}
	return g.ctx.Err() == nil
}

// Ports answers a program that looks a name up: the ports on which it may be reached, or none. It resolves
// nothing, so a name that is refused never leaves the host.
func (g *Gate) Ports(name string) []uint16 {
	if !g.enter() {
		return nil
	}
	defer g.tasks.Done()
	normal, err := hostrule.Normalise(name)
	if err != nil {
		g.session.refuse(Entry{Destination: printable(name), Decision: Denied, Reason: "it " + err.Error()})
		return nil
	}
	ports, refusal := g.policy.decideLookup(normal)
	if len(ports) == 0 {
		g.session.refuse(Entry{Destination: normal, Decision: Denied, Reason: refusal.reason})
	}
	return ports
}

// Carry connects a program to a name, and returns when the connection has ended. It closes conn.
func (g *Gate) Carry(conn Conn, name string, port uint16) {
	defer conn.Close()
	if !g.enter() {
		return
	}
	defer g.tasks.Done()
	defer context.AfterFunc(g.ctx, func() { _ = conn.Close() })()
	normal, err := hostrule.Normalise(name)
	if err != nil {
		g.session.refuse(Entry{Destination: printable(name), Port: port, Decision: Denied, Reason: "it " + err.Error()})
		return
	}
	var hello []byte
	far, err := g.open(g.ctx, g.policy, Entry{Destination: normal, Port: port}, func() verdict {
		if !slices.Contains(g.session.guard.tlsPorts, port) {
			return verdict{allowed: true}
		}
		defer time.AfterFunc(helloTimeout, func() { _ = conn.Close() }).Stop()
		serverName, read, isTLS := readHello(conn)
		hello = read
		return decideHello(normal, serverName, isTLS)
	})
	if err != nil {
		return
	}
	defer far.Close()
	if _, err := far.Write(hello); err == nil {
		relay.Join(conn, far)
	}
}

// open decides on a connection and makes it, reporting either outcome. inspect, if set, has the last
// word before the name is resolved.
func (g *Gate) open(ctx context.Context, p policy, e Entry, inspect func() verdict) (_ *link, err error) {
	if !g.enter() {
		return nil, net.ErrClosed
	}
	l := &link{session: g.session, entry: e, undo: []func(){g.tasks.Done}}
	defer func() {
		if err == nil {
			return
		}
		l.entry.Decision, l.entry.Reason = Failed, err.Error()
		if denial, ok := errors.AsType[*Denial](err); ok {
			l.entry.Decision, l.entry.Reason = Denied, denial.Reason
		}
		g.session.refuse(l.entry)
		l.release()
	}()
	refuse := func(reason string) error { return &Denial{e.Destination, e.Port, reason} }
	decided := p.decideName(e.Destination, e.Port)
	if !decided.allowed {
		return nil, refuse(decided.reason)
	}
	release, refusal := g.session.admit()
	if release == nil {
		return nil, refuse(refusal)
	}
	l.undo = append(l.undo, release)
	if inspect != nil {
		if v := inspect(); !v.allowed {
			return nil, refuse(v.reason)
		}
	}
	release, ok := g.session.guard.hold(e.Destination)
	if !ok {
		return nil, refuse(fmt.Sprintf("this worker's jobs have %d connections open to it, which is the limit; try again later", g.session.guard.limits.PerHost))
	}
	l.undo = append(l.undo, release)

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(g.ctx, cancel)()
	if l.upstream, l.entry.Address, err = g.session.guard.dial(ctx, p, e.Destination, e.Port); err != nil {
		return nil, err
	}
	l.entry.Decision, l.entry.Reason, l.entry.Count, l.entry.Opened = Allowed, decided.reason, 1, time.Now()
	g.session.write(&l.entry)
	l.mu.Lock()
	defer l.mu.Unlock()
	stop := context.AfterFunc(g.ctx, func() { _ = l.Close() })
	l.undo = append(l.undo, func() { stop() })
	return l, nil
}
