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

// Rules say what one part of a job, such as its run or its package install, may reach.
type Rules struct {
	Allow, Deny []string
	// Setting names Allow in the reasons, such as "network.allow".
	Setting string
	// Credentials names the credentials to make available. Tenant must be permitted to use them.
	Credentials []string
	Tenant      string
	// Repositories are made available too, each to git only.
	Repositories []Repository
}

// Egress makes a job's outbound connections under one set of rules. It is safe for concurrent use.
type Egress struct {
	session *Session
	policy  policy
	brokers map[string]*broker

	ctx  context.Context //nolint:containedctx // Cancelling it ends the connections.
	stop context.CancelFunc
	// mu ensures that no task is added once Close has begun to wait.
	mu    sync.Mutex
	tasks sync.WaitGroup
}

// NewEgress returns an Egress that enforces the rules. The caller must close it.
func (s *Session) NewEgress(rules Rules) (*Egress, error) {
	eg := &Egress{session: s, policy: s.guard.policy, brokers: map[string]*broker{}}
	var allowErr, denyErr error
	eg.policy.setting = rules.Setting
	eg.policy.allow, allowErr = hostrule.ParseAllow(rules.Allow)
	eg.policy.deny, denyErr = hostrule.ParseDeny(rules.Deny)
	if err := errors.Join(allowErr, denyErr, s.guard.Permits(rules.Tenant, rules.Credentials)); err != nil {
		return nil, err
	}
	eg.ctx, eg.stop = context.WithCancel(context.Background())
	for _, name := range rules.Credentials {
		eg.brokers[name] = (&broker{egress: eg, name: name, credential: s.guard.credentials[name]}).start(eg.policy.withAnyName())
	}
	for _, r := range rules.Repositories {
		if err := eg.addRepository(rules.Tenant, r); err != nil {
			eg.Close()
			return nil, err
		}
	}
	return eg, nil
}

// Close ends all connections, and returns once each has been reported.
func (eg *Egress) Close() {
	eg.mu.Lock()
	eg.stop()
	eg.mu.Unlock()
	for _, b := range eg.brokers {
		b.close()
	}
	eg.tasks.Wait()
}

// startTask registers a task that Close will wait for. It returns false if Close has been called; otherwise the caller
// must call tasks.Done.
func (eg *Egress) startTask() bool {
	eg.mu.Lock()
	defer eg.mu.Unlock()
	if eg.ctx.Err() == nil {
		eg.tasks.Add(1)
	}
	return eg.ctx.Err() == nil
}

// Ports answers a program's DNS look-up with the ports on which the name may be reached, or none. It resolves nothing,
// so a refused name never leaves the host.
func (eg *Egress) Ports(name string) []uint16 {
	if !eg.startTask() {
		return nil
	}
	defer eg.tasks.Done()
	normal, err := hostrule.Normalise(name)
	if err != nil {
		eg.session.reportRefusal(Entry{Destination: printable(name), Decision: Denied, Reason: "it " + err.Error()})
		return nil
	}
	ports, refusal := eg.policy.decideLookup(normal)
	if len(ports) == 0 {
		eg.session.reportRefusal(Entry{Destination: normal, Decision: Denied, Reason: refusal.reason})
	}
	return ports
}

// Carry connects a program to a name, and returns when the connection has ended. It closes conn.
func (eg *Egress) Carry(conn Conn, name string, port uint16) {
	defer conn.Close()
	if !eg.startTask() {
		return
	}
	defer eg.tasks.Done()
	defer context.AfterFunc(eg.ctx, func() { _ = conn.Close() })()
	normal, err := hostrule.Normalise(name)
	if err != nil {
		eg.session.reportRefusal(Entry{Destination: printable(name), Port: port, Decision: Denied, Reason: "it " + err.Error()})
		return
	}
	var hello []byte
	far, err := eg.open(eg.ctx, eg.policy, Entry{Destination: normal, Port: port}, func() verdict {
		if !slices.Contains(eg.session.guard.tlsPorts, port) {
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

// open checks a connection against the policy and the limits, makes it, and reports the outcome. inspect, if set, is a
// last check before the name is resolved.
func (eg *Egress) open(ctx context.Context, p policy, e Entry, inspect func() verdict) (_ *meteredConn, err error) {
	if !eg.startTask() {
		return nil, net.ErrClosed
	}
	l := &meteredConn{session: eg.session, entry: e, cleanups: []func(){eg.tasks.Done}}
	defer func() {
		if err == nil {
			return
		}
		l.entry.Decision, l.entry.Reason = Failed, err.Error()
		if denial, ok := errors.AsType[*Denial](err); ok {
			l.entry.Decision, l.entry.Reason = Denied, denial.Reason
		}
		eg.session.reportRefusal(l.entry)
		l.release()
	}()
	refuse := func(reason string) error { return &Denial{e.Destination, e.Port, reason} }
	decided := p.decideName(e.Destination, e.Port)
	if !decided.allowed {
		return nil, refuse(decided.reason)
	}
	release, refusal := eg.session.acquireConnection()
	if release == nil {
		return nil, refuse(refusal)
	}
	l.cleanups = append(l.cleanups, release)
	if inspect != nil {
		if v := inspect(); !v.allowed {
			return nil, refuse(v.reason)
		}
	}
	release, ok := eg.session.guard.acquireHostSlot(e.Destination)
	if !ok {
		return nil, refuse(fmt.Sprintf("this worker's jobs have %d connections open to it, which is the limit; try again later", eg.session.guard.limits.PerHost))
	}
	l.cleanups = append(l.cleanups, release)

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(eg.ctx, cancel)()
	if l.upstream, l.entry.Address, err = eg.session.guard.dial(ctx, p, e.Destination, e.Port); err != nil {
		return nil, err
	}
	l.entry.Decision, l.entry.Reason, l.entry.Count, l.entry.Opened = Allowed, decided.reason, 1, time.Now()
	eg.session.reportConnection(&l.entry)
	l.mu.Lock()
	defer l.mu.Unlock()
	stop := context.AfterFunc(eg.ctx, func() { _ = l.Close() })
	l.cleanups = append(l.cleanups, func() { stop() })
	return l, nil
}
