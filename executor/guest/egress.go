package guest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/relay"
	"github.com/sandtrail/sandtrail/internal/lib/tunnel"
)

const (
	maxListeners = 4096
	maxLookups   = 64
)

// egress gives each name that the worker allows a loopback address of its own, and listens there. The
// address that a program connects to then tells the name, whatever protocol it speaks.
type egress struct {
	tunnel *tunnel.Tunnel
	// streams has a token for each connection. When it is full, new ones wait in their listener's backlog.
	streams chan struct{}
	tasks   sync.WaitGroup

	mu sync.Mutex
	// fault is why the network could not be opened. Programs report it instead of starting.
	fault     error
	resolving bool
	addresses map[string]netip.Addr
	// allowed has the names that the worker has allowed this job, which it need not be asked again.
	allowed   map[string]netip.Addr
	listeners map[netip.AddrPort]wire.Open
	// sockets has all that close must close. While closing is set, none can be added.
	sockets map[io.Closer]bool
	closing bool
}

func newEgress(t *tunnel.Tunnel) *egress {
	return &egress{
		tunnel: t, streams: make(chan struct{}, tunnel.MaxStreams-maxLookups),
		addresses: map[string]netip.Addr{}, listeners: map[netip.AddrPort]wire.Open{}, sockets: map[io.Closer]bool{},
	}
}

// open can be called again, for each job of a workspace.
func (e *egress) open(request wire.Network) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.fault = e.listenFor(request)
}

// close cuts every connection and forgets every name. Once it has returned, nothing that the last job began can reach
// the worker, so the box can serve another.
func (e *egress) close() {
	e.mu.Lock()
	e.closing = true
	for socket := range e.sockets {
		_ = socket.Close() // The box's reset checks that it is gone.
	}
	e.mu.Unlock()
	e.tasks.Wait()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closing, e.resolving, e.fault = false, false, nil
	clear(e.sockets)
	clear(e.listeners)
	clear(e.addresses)
}

// track has close close a socket, at once if it is under way. The returned function closes it sooner.
func (e *egress) track(socket io.Closer) (release func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.sockets[socket] = true; e.closing {
		_ = socket.Close()
	}
	return func() {
		_ = socket.Close()
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.sockets, socket)
	}
}

func (e *egress) failure() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.fault
}

func (e *egress) dial(target wire.Open) *tunnel.Stream {
	return e.tunnel.Open(wire.Encode(tunnel.KindOpen, target).Payload)
}

func (e *egress) listenFor(request wire.Network) error {
	if e.allowed = map[string]netip.Addr{}; !e.resolving {
		server, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 53})
		if err != nil {
			return fmt.Errorf("answer DNS: %w", err)
		}
		e.resolving, e.sockets[server] = true, true
		e.tasks.Go(func() { serveDNS(server, e.resolve) })
	}
	for i, name := range request.Credentials {
		if err := e.listen(wire.CredentialAddress(i), wire.Open{Credential: name}); err != nil {
			return fmt.Errorf("serve the credential %s: %w", name, err)
		}
	}
	return nil
}

// resolve returns errNoSuchName if the worker refuses the name.
func (e *egress) resolve(name string) (netip.Addr, error) {
	name = strings.ToLower(name)
	e.mu.Lock()
	address, known := e.allowed[name]
	e.mu.Unlock()
	if known {
		return address, nil
	}
	stream := e.dial(wire.Open{Name: name})
	defer e.track(stream)()
	ports, err := io.ReadAll(stream)
	if err != nil || len(ports) == 0 {
		return netip.Addr{}, errNoSuchName
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if address, known = e.addresses[name]; !known {
		if len(e.listeners)+len(ports)/2 > maxListeners || len(e.addresses) >= maxListeners {
			return netip.Addr{}, errors.New("too many names")
		}
		n := len(e.addresses) + 1
		address = netip.AddrFrom4([4]byte{127, 64, byte(n >> 8), byte(n)})
		e.addresses[name] = address
	}
	// A port that the job itself listens on, at every address, stays the job's.
	for ; len(ports) >= 2; ports = ports[2:] {
		port := binary.BigEndian.Uint16(ports)
		_ = e.listen(netip.AddrPortFrom(address, port), wire.Open{Name: name, Port: port})
	}
	e.allowed[name] = address
	return address, nil
}

func (e *egress) listen(at netip.AddrPort, target wire.Open) error {
	if _, listening := e.listeners[at]; !listening && !e.closing {
		listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(at))
		if err != nil {
			return err
		}
		e.sockets[listener] = true
		e.tasks.Go(func() { e.accept(listener, at) })
	}
	e.listeners[at] = target
	return nil
}

func (e *egress) accept(listener *net.TCPListener, at netip.AddrPort) {
	for {
		conn, err := listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(10 * time.Millisecond) // Descriptors have run out.
			continue
		}
		e.streams <- struct{}{}
		e.mu.Lock()
		target := e.listeners[at]
		e.mu.Unlock()
		e.tasks.Go(func() {
			defer func() { <-e.streams }()
			defer e.track(conn)()
			stream := e.dial(target)
			defer e.track(stream)()
			join(conn, stream)
		})
	}
}

// join has the program see a reset unless both directions end well, or it would take a cut download for a whole one.
func join(conn *net.TCPConn, stream *tunnel.Stream) {
	if _ = conn.SetLinger(0); relay.Join(conn, stream) {
		_ = conn.SetLinger(-1)
	}
}
