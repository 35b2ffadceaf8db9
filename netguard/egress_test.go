package netguard

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
)

// rig is a gate whose names all lead to loopback, and the last report of each entry.
type rig struct {
	*Egress
	t       *testing.T
	mu      sync.Mutex
	entries []Entry
	serving sync.WaitGroup
}

func newRig(t *testing.T, config Config, rules Rules) *rig {
	config.AllowAddresses = []string{"127.0.0.1"}
	guard, err := New(config)
	must(t, err)
	guard.lookUp = func(context.Context, string, string) ([]netip.Addr, error) {
		return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
	}
	return onGuard(t, guard, rules)
}

func onGuard(t *testing.T, guard *Guard, rules Rules) *rig {
	r := &rig{t: t}
	var err error
	r.Egress, err = guard.Begin(func(e Entry) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if e.Number > len(r.entries) {
			r.entries = append(r.entries, e)
		}
		r.entries[e.Number-1] = e
	}).NewEgress(rules)
	must(t, err)
	t.Cleanup(r.Close)
	return r
}

// record closes the gate, and returns all that it reported.
func (r *rig) record() []Entry {
	r.Close()
	r.session.Close()
	r.serving.Wait()
	return r.entries
}

// connect returns a program's end of a connection that serve is given.
func (r *rig) connect(serve func(Conn)) *net.TCPConn {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(r.t, err)
	defer listener.Close()
	near, err := net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	must(r.t, err)
	far, err := listener.AcceptTCP()
	must(r.t, err)
	r.serving.Go(func() { serve(far) })
	r.t.Cleanup(func() { _ = near.Close() })
	return near
}

func (r *rig) dial(name string, port uint16) *net.TCPConn {
	return r.connect(func(c Conn) { r.Carry(c, name, port) })
}

func serveTCP(t *testing.T, each func(net.Conn)) uint16 {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				each(conn)
			}()
		}
	}()
	return uint16(listener.Addr().(*net.TCPAddr).Port)
}

// greeter speaks first, and answers with the length of its input once that has ended.
func greeter(conn net.Conn) {
	fmt.Fprint(conn, "hi ")
	n, _ := io.Copy(io.Discard, conn)
	fmt.Fprint(conn, n)
}

func allowing(port uint16) Rules { return Rules{Allow: []string{fmt.Sprint("*.test:", port)}} }

func greets(conn net.Conn) bool {
	_, err := io.ReadFull(conn, make([]byte, 3))
	return err == nil
}

func TestHalfCloseAndCounts(t *testing.T) {
	port := serveTCP(t, greeter)
	r := newRig(t, Config{}, allowing(port))
	conn := r.dial("A.test.", port)
	_, err := conn.Write(make([]byte, 1000000))
	must(t, errors.Join(err, conn.CloseWrite()))
	if got, _ := io.ReadAll(conn); string(got) != "hi 1000000" {
		t.Errorf("got %q", got)
	}
	open := r.dial("b.test", port)
	greets(open)
	got := r.record()
	if e := got[0]; e.Destination != "a.test" || e.Decision != Allowed || e.BytesIn != 10 || e.BytesOut != 1000000 || e.Address.String() != "127.0.0.1" {
		t.Errorf("got %+v", e)
	}
	if greets(open) || got[1].Closed.IsZero() {
		t.Errorf("a connection outlived its gate: %+v", got[1])
	}
}

func TestOnlyCheckedAddressesAreDialled(t *testing.T) {
	guard, err := New(Config{Hosts: []string{"pinned.test=10.0.0.1"}})
	must(t, err)
	var resolved, dialled []string
	guard.lookUp = func(_ context.Context, _, name string) ([]netip.Addr, error) {
		if resolved = append(resolved, name); len(resolved) > 1 {
			return []netip.Addr{netip.MustParseAddr("169.254.169.254")}, nil
		}
		return []netip.Addr{netip.MustParseAddr("192.168.0.1"), netip.MustParseAddr("8.8.8.8")}, nil
	}
	guard.connect = func(_ context.Context, _, address string) (net.Conn, error) {
		dialled = append(dialled, address)
		return nil, errors.New("not connecting")
	}
	r := onGuard(t, guard, allowing(80))
	if len(r.Ports("secret.example")) != 0 || len(r.Ports("a.test")) != 1 {
		t.Error("the look-ups were answered wrongly")
	}
	for _, name := range []string{"a.test", "a.test", "pinned.test", "secret.example", "8.8.8.8"} {
		greets(r.dial(name, 80))
	}
	_, err = guard.DialContext(t.Context(), "tcp", "[::ffff:10.0.0.1]:80")
	if _, denied := errors.AsType[*Denial](err); !denied || fmt.Sprint(resolved, dialled) != "[a.test. a.test.] [8.8.8.8:80]" {
		t.Errorf("resolved %v, dialled %v, and got %v", resolved, dialled, err)
	}
	var decisions []Decision
	for _, e := range r.record() {
		decisions = append(decisions, e.Decision)
	}
	if !slices.Equal(decisions, []Decision{Denied, Failed, Denied, Denied, Denied, Denied}) {
		t.Errorf("got %v", decisions)
	}
}

func helloFor(serverName string) []byte {
	var sent bytes.Buffer
	_ = tls.Client(recorded{out: &sent}, &tls.Config{ServerName: serverName, InsecureSkipVerify: true}).HandshakeContext(context.Background())
	return sent.Bytes()
}

type recorded struct {
	net.Conn
	out io.Writer
}

func (recorded) Read([]byte) (int, error)      { return 0, io.EOF }
func (r recorded) Write(p []byte) (int, error) { return r.out.Write(p) }

func TestSNIMustAgree(t *testing.T) {
	port := serveTCP(t, greeter)
	for reason, first := range map[string][]byte{
		"": helloFor("A.test"), "another server": helloFor("b.test"), "names no server": helloFor(""), "did not begin": []byte("GET / HTTP/1.0\r\n\r\n"),
	} {
		r := newRig(t, Config{TLSPorts: []uint16{port}}, allowing(port))
		conn := r.dial("a.test", port)
		_, _ = conn.Write(first)
		_ = conn.CloseWrite()
		got, _ := io.ReadAll(conn)
		if e := r.record()[0]; (string(got) == fmt.Sprint("hi ", len(first))) != (reason == "") || !strings.Contains(e.Reason, reason) {
			t.Errorf("%s: got %q, %+v", reason, got, e)
		}
	}
}

func FuzzHello(f *testing.F) {
	f.Add(helloFor("a.test"))
	f.Add([]byte("\x16\x03\x01\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		name, read, isTLS := readHello(bytes.NewReader(data))
		if !bytes.HasPrefix(data, read) || len(read) > maxHelloSize || (name != "" && !isTLS) {
			t.Errorf("got %q, %t after %d bytes", name, isTLS, len(read))
		}
	})
}

func TestLimits(t *testing.T) {
	port := serveTCP(t, greeter)
	for reason, limits := range map[string]Limits{"connections open, which": {Connections: 2}, "open to it": {PerHost: 2}, "has moved 6 bytes": {Bytes: 6}} {
		r := newRig(t, Config{Limits: limits}, allowing(port))
		if got := [...]bool{greets(r.dial("a.test", port)), greets(r.dial("a.test", port)), greets(r.dial("a.test", port))}; got != [...]bool{true, true, false} {
			t.Errorf("%+v: the third connection was not the first to be refused", limits)
		}
		if other := onGuard(t, r.session.guard, allowing(port)); greets(other.dial("a.test", port)) != (limits.PerHost == 0) {
			t.Errorf("%+v: wrong for another job", limits)
		}
		if e := r.record()[2]; e.Decision != Denied || !strings.Contains(e.Reason, reason) {
			t.Errorf("got %+v", e)
		}
		if !greets(onGuard(t, r.session.guard, allowing(port)).dial("a.test", port)) {
			t.Errorf("%+v: the job's connections still count after its end", limits)
		}
	}

	r := newRig(t, Config{Limits: Limits{Rate: 1}}, allowing(port))
	r.session.limiter.SetLimit(0)
	for i := range 5 {
		if greets(r.dial("a.test", port)) != (i < 4) {
			t.Errorf("connection %d of a burst of 4", i+1)
		}
	}

	endless := serveTCP(t, func(conn net.Conn) {
		for err := error(nil); err == nil; {
			_, err = conn.Write(make([]byte, 1<<16))
		}
	})
	r = newRig(t, Config{Limits: Limits{Bytes: 100000}}, allowing(endless))
	if n, _ := io.Copy(io.Discard, r.dial("a.test", endless)); n != 100000 || r.record()[1].Decision != Denied {
		t.Errorf("got %d bytes, and %+v", n, r.entries)
	}
}

func TestAFloodIsFolded(t *testing.T) {
	r := newRig(t, Config{}, allowing(80))
	for i := range 10000 {
		r.Ports("same.example")
		r.Ports(fmt.Sprintf("n%d.example", i))
	}
	got := r.record()
	if len(got) != maxRefusals+1 || got[0].Count != 10000 || got[maxRefusals].Count != 10000-maxRefusals+1 {
		t.Errorf("got %d entries, from %+v to %+v", len(got), got[0], got[len(got)-1])
	}
}

func TestProxy(t *testing.T) {
	proxy := serveTCP(t, func(conn net.Conn) {
		if request, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
			fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\n\r\n%s %s %s", request.Method, request.Host, request.Header.Get("Proxy-Authorization"))
		}
	})
	port := serveTCP(t, func(conn net.Conn) { fmt.Fprint(conn, "direct") })
	for _, c := range []struct {
		config Config
		want   string
	}{
		{Config{}, fmt.Sprintf("CONNECT 127.0.0.1:%d Basic dTpw", port)},
		{Config{ProxyResolves: true}, fmt.Sprintf("CONNECT a.test:%d Basic dTpw", port)},
		{Config{NoProxy: []string{"*.test"}}, "direct"},
		{Config{Hosts: []string{"a.test=10.0.0.1"}}, ""},
	} {
		c.config.Proxy = fmt.Sprint("http://u:p@127.0.0.1:", proxy)
		if got, _ := io.ReadAll(newRig(t, c.config, allowing(port)).dial("a.test", port)); string(got) != c.want {
			t.Errorf("%+v: got %q", c.config, got)
		}
	}
}
