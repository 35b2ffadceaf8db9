package guestconn

import (
	"bytes"
	"encoding/binary"
	"io"
	"io/fs"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/tunnel"
	"github.com/sandtrail/sandtrail/internal/lib/wscall"
	"github.com/sandtrail/sandtrail/job"
)

// scripted is a box whose guest says some bytes, whatever it is told, and then ends.
type scripted struct{ io.Reader }

func (scripted) Write(p []byte) (int, error) { return len(p), nil }
func (scripted) Close() error                { return nil }

// delayed holds its bytes back until the worker expects a program's output.
type delayed struct {
	io.Reader
	open chan struct{}
}

func (g delayed) Read(p []byte) (int, error) {
	<-g.open
	return g.Reader.Read(p)
}

type echo struct{}

func (echo) Ports(string) []uint16               { return []uint16{80} }
func (echo) Carry(c NetConn, _ string, _ uint16) { _, _ = io.Copy(c, c) }
func (echo) Broker(NetConn, string)              {}

func frames(all ...wire.Frame) []byte {
	var stream bytes.Buffer
	out := tunnel.NewWriter(&stream)
	for _, frame := range all {
		_ = out.Send(frame)
	}
	return stream.Bytes()
}

// onStream returns the frames that carry data on the nth stream that the worker has opened.
func onStream(n uint32, data []byte) (all []wire.Frame) {
	for part := range slices.Chunk(data, 1000) {
		all = append(all, wire.Frame{Kind: tunnel.KindFlow, Payload: append(binary.BigEndian.AppendUint32(nil, 2*n), part...)})
	}
	return all
}

// FuzzGuest has a guest say anything: to a job, and in a workspace also to a session and to a direct call. The worker
// must not panic, hang, or take more than it asked for.
func FuzzGuest(f *testing.F) {
	exit, stream := wire.Encode(wire.KindExit, wire.Exit{}), "\x00\x00\x00\x01"
	denied, started := wire.Encode(wire.KindDenied, wire.Denied{Syscall: "mount", Count: 1 << 62}), wire.Encode(wire.KindStarted, wire.Started{PID: 7})
	var answer bytes.Buffer
	_ = wscall.Send(&answer, wscall.Reply{Entries: []wscall.Entry{{Path: []byte("a"), Resolved: &wscall.Entry{}}}, Usage: &wscall.Usage{}})
	for _, said := range [][]byte{
		frames(wire.Frame{Kind: wire.KindStdout, Payload: []byte("out")}, denied, exit,
			wire.Encode(wire.KindFile, wire.File{Path: "a", Size: 1}), wire.Frame{Kind: wire.KindData, Payload: []byte("x")}, wire.Frame{Kind: wire.KindData},
			wire.Encode(wire.KindSkipped, wire.Skipped{Path: "b", Reason: "c"}), wire.Encode(wire.KindDone, wire.Done{})),
		frames(exit, wire.Encode(wire.KindFile, wire.File{Path: "../a"}), wire.Frame{Kind: wire.KindData}),
		frames(wire.Frame{Kind: wire.KindStdout, Payload: make([]byte, 17)}),
		frames(started, started, wire.Frame{Kind: wire.KindStdinAck}, exit),
		frames(denied, denied, exit),
		frames(wire.Frame{Kind: tunnel.KindOpen, Payload: append([]byte(stream), wire.Encode(0, wire.Open{Name: "a", Port: 80}).Payload...)}, wire.Frame{Kind: tunnel.KindFlow, Payload: []byte(stream + "x")},
			wire.Frame{Kind: tunnel.KindFlow, Payload: []byte(stream)}, wire.Frame{Kind: tunnel.KindCredit, Payload: []byte(stream + "\xff\xff\xff\xff")}),
	} {
		f.Add(said, []byte{}, []byte{})
		f.Add([]byte{}, said, answer.Bytes())
	}
	// Answers that nobody awaits hold the connection up, until the session's time limit ends it.
	f.Add(frames(exit, exit, exit), []byte{0}, []byte{})
	f.Fuzz(func(t *testing.T, said, inSession, inCall []byte) {
		synctest.Test(t, func(t *testing.T) { listenToGuest(t, said, inSession, inCall) })
	})
}

func listenToGuest(t *testing.T, said, inSession, inCall []byte) {
	hello := frames(wire.Encode(wire.KindHello, wire.Hello{Version: wire.Version}))
	rest := delayed{bytes.NewReader(append(frames(append(onStream(1, inCall), onStream(2, inSession)...)...), said...)), make(chan struct{})}
	box, err := Open(t.Context(), scripted{io.MultiReader(bytes.NewReader(hello), rest)})
	if err != nil {
		t.Fatal(err)
	}
	call, done := box.OpenService(t.Context(), wire.ServiceCall)
	defer done()
	conn := box
	if len(inSession) > 0 {
		conn = box.Session()
	}
	conn.SetEgress(echo{}, nil)
	runAndCollect(t, conn, sync.OnceFunc(func() { close(rest.open) }))
	box.Close()
	if reply, err := wscall.Receive[wscall.Reply](call); err == nil {
		if err := wscall.Send(io.Discard, reply); err != nil {
			t.Errorf("took a reply that cannot be passed on: %v", err)
		}
	}
	for _, event := range box.TakeDenials() {
		if event.Count < 1 || !slices.Contains(wire.Watched, event.Syscall) {
			t.Errorf("took the event %+v", event)
		}
	}
}

// runAndCollect runs a program, takes its files, and closes the connection. It calls begin once the program runs.
func runAndCollect(t *testing.T, conn *Conn, begin func()) {
	const limit = 16
	var pids []int
	written := 0
	_, err := conn.Run(t.Context(), Command{
		Exec: wire.Exec{Output: limit, Wall: time.Minute}, Stdin: Text("in"), Tick: func() {},
		Output: func(_ job.Stream, data []byte) { written += len(data) }, Started: func(pid int) { pids = append(pids, pid) },
		Lease: func() time.Time {
			begin()
			return time.Now()
		},
	})
	if err == nil {
		_, _ = conn.Get(wire.Get{Bytes: limit}, func(f wire.File, content io.Reader) error {
			if n, _ := io.Copy(io.Discard, content); n > limit {
				t.Errorf("took a file of %d bytes", n)
			}
			if !fs.ValidPath(f.Path) {
				t.Errorf("took the file %q", f.Path)
			}
			return nil
		})
	}
	if conn.Close(); written > limit || len(pids) > 1 || len(pids) == 1 && pids[0] < 1 {
		t.Errorf("took %d bytes of output, and the process ids %v", written, pids)
	}
}
