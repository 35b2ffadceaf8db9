package guestconn

import (
	"bytes"
	"io"
	"io/fs"
	"testing"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/tunnel"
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

// FuzzGuest has a guest say anything. The worker must not panic, hang, or take more than it asked for.
func FuzzGuest(f *testing.F) {
	exit, stream := wire.Encode(wire.KindExit, wire.Exit{}), "\x00\x00\x00\x01"
	f.Add(frames(wire.Frame{Kind: wire.KindStdout, Payload: []byte("out")}, wire.Encode(wire.KindDenied, wire.Denied{Syscall: "mount", Count: 1}), exit,
		wire.Encode(wire.KindFile, wire.File{Path: "a", Size: 1}), wire.Frame{Kind: wire.KindData, Payload: []byte("x")}, wire.Frame{Kind: wire.KindData},
		wire.Encode(wire.KindDone, wire.Done{})))
	f.Add(frames(exit, wire.Encode(wire.KindFile, wire.File{Path: "../a"}), wire.Frame{Kind: wire.KindData}))
	f.Add(frames(wire.Frame{Kind: wire.KindStdout, Payload: make([]byte, 17)}))
	f.Add(frames(wire.Frame{Kind: tunnel.KindOpen, Payload: append([]byte(stream), wire.Encode(0, wire.Open{Name: "a", Port: 80}).Payload...)}, wire.Frame{Kind: tunnel.KindFlow, Payload: []byte(stream + "x")},
		wire.Frame{Kind: tunnel.KindFlow, Payload: []byte(stream)}, wire.Frame{Kind: tunnel.KindCredit, Payload: []byte(stream + "\xff\xff\xff\xff")}))
	hello := frames(wire.Encode(wire.KindHello, wire.Hello{Version: wire.Version}))
	f.Fuzz(func(t *testing.T, said []byte) {
		rest := delayed{bytes.NewReader(said), make(chan struct{})}
		b, err := Open(t.Context(), scripted{io.MultiReader(bytes.NewReader(hello), rest)})
		if err != nil {
			t.Fatal(err)
		}
		b.SetEgress(echo{}, nil)
		const limit = 16
		written, asked := 0, false
		_, err = b.Run(t.Context(), Command{
			Exec: wire.Exec{Output: limit, Wall: time.Minute}, Output: func(_ job.Stream, data []byte) { written += len(data) }, Tick: func() {},
			Lease: func() time.Time {
				if !asked {
					asked = true
					close(rest.open)
				}
				return time.Now()
			},
		})
		if err == nil {
			_, _ = b.Get(wire.Get{Bytes: limit}, func(f wire.File, content io.Reader) error {
				if n, _ := io.Copy(io.Discard, content); n > limit {
					t.Errorf("took a file of %d bytes", n)
				}
				if !fs.ValidPath(f.Path) {
					t.Errorf("took the file %q", f.Path)
				}
				return nil
			})
		}
		if b.Close(); written > limit {
			t.Errorf("took %d bytes of output", written)
		}
	})
}
