// Package fault gives tests a fleet whose every part can be broken, and checks the record afterwards.
package fault

import (
	"net"
	"sync"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
)

// Link carries connections to a server, until it is told not to.
type Link struct {
	// Address is where the Link listens.
	Address string

	mu      sync.Mutex
	changed *sync.Cond
	state   linkState
	// budget is how many bytes may still pass to the server before the Link stalls, if it is above zero.
	budget  int
	conns   map[net.Conn]bool
	stopped int
}

type linkState int

const (
	open linkState = iota
	stalled
	cut
)

// NewLink listens at an address of the same network as the server's.
func NewLink(t testing.TB, network, listen, server string) *Link {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), network, listen)
	testenv.Must(t, err)
	l := &Link{Address: listener.Addr().String(), conns: map[net.Conn]bool{}}
	l.changed = sync.NewCond(&l.mu)
	var tasks sync.WaitGroup
	tasks.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			tasks.Go(func() { l.carry(near, network, server) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		l.Cut()
		tasks.Wait()
	})
	return l
}

// Stall holds all data back and tells neither end, as a network that drops packets does.
func (l *Link) Stall() { l.set(stalled, false) }

// StallAfter stalls once this many bytes have gone to the server. A stalled Link carries on until then.
func (l *Link) StallAfter(size int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.budget = size; l.state == stalled {
		l.state = open
		l.changed.Broadcast()
	}
}

// Stalled reports whether the Link holds all data back.
func (l *Link) Stalled() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state == stalled
}

// Cut closes every connection, with what was held back, and refuses new ones.
func (l *Link) Cut() { l.set(cut, true) }

// Restart closes every connection, and stalls new ones.
func (l *Link) Restart() { l.set(stalled, true) }

// Mend delivers what was held back, and carries on.
func (l *Link) Mend() { l.set(open, false) }

// Stopped counts the writes that were held back and the connections that were closed or refused.
func (l *Link) Stopped() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.stopped
}

func (l *Link) set(state linkState, hangUp bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state = state; hangUp {
		l.stopped += len(l.conns) / 2
		for conn := range l.conns {
			_ = conn.Close()
		}
	}
	l.changed.Broadcast()
}

func (l *Link) carry(near net.Conn, network, server string) {
	defer near.Close()
	far, err := net.Dial(network, server) //nolint:noctx // The server is on this machine.
	if err != nil {
		return
	}
	defer far.Close()
	l.mu.Lock()
	if l.state == cut {
		l.stopped++
		l.mu.Unlock()
		return
	}
	l.conns[near], l.conns[far] = true, true
	l.mu.Unlock()

	var back sync.WaitGroup
	back.Go(func() { l.pump(near, far, false) })
	l.pump(far, near, true)
	back.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.conns, near)
	delete(l.conns, far)
}

func (l *Link) pump(to, from net.Conn, toServer bool) {
	defer to.Close()
	buffer := make([]byte, 16<<10)
	for {
		n, err := from.Read(buffer)
		l.pass(n, toServer)
		if _, writeErr := to.Write(buffer[:n]); err != nil || writeErr != nil {
			return
		}
	}
}

func (l *Link) pass(size int, toServer bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if toServer && l.budget > 0 {
		if l.budget -= size; l.budget <= 0 {
			l.state = stalled
		}
	}
	if l.state == stalled {
		l.stopped++
	}
	for l.state == stalled {
		l.changed.Wait()
	}
}
