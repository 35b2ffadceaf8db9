package executor

import (
	"archive/tar"
	"bytes"
	"context"
	"io"
	"io/fs"
	"path"
	"testing"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

// scripted is a box whose guest says some bytes, whatever it is told, and then ends.
type scripted struct{ io.Reader }

func (scripted) Write(p []byte) (int, error)            { return len(p), nil }
func (scripted) Close() error                           { return nil }
func (scripted) Autopsy(context.Context) (bool, string) { return false, "" }
func (scripted) Remove(context.Context) error           { return nil }

// gated holds its bytes back until the worker expects a program's output.
type gated struct {
	io.Reader
	open chan struct{}
}

func (g gated) Read(p []byte) (int, error) {
	<-g.open
	return g.Reader.Read(p)
}

type echo struct{}

func (echo) Ports(string) []uint16            { return []uint16{80} }
func (echo) Carry(c Conn, _ string, _ uint16) { _, _ = io.Copy(c, c) }
func (echo) Broker(Conn, string)              {}

func frames(all ...wire.Frame) []byte {
	var stream bytes.Buffer
	out := wire.NewWriter(&stream)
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
	f.Add(frames(wire.Frame{Kind: wire.KindOpen, Payload: []byte(stream + `{"Name":"a","Port":80}`)}, wire.Frame{Kind: wire.KindFlow, Payload: []byte(stream + "x")},
		wire.Frame{Kind: wire.KindFlow, Payload: []byte(stream)}, wire.Frame{Kind: wire.KindCredit, Payload: []byte(stream + "\xff\xff\xff\xff")}))
	hello := frames(wire.Encode(wire.KindHello, wire.Hello{Version: wire.Version}))
	f.Fuzz(func(t *testing.T, said []byte) {
		rest := gated{bytes.NewReader(said), make(chan struct{})}
		b, err := greet(t.Context(), scripted{io.MultiReader(bytes.NewReader(hello), rest)}, Shape{})
		if err != nil {
			t.Fatal(err)
		}
		b.connect(echo{}, nil)
		const limit = 16
		written, asked := 0, false
		_, err = b.run(t.Context(), &exchange{
			request: wire.Exec{Output: limit, Wall: time.Minute}, output: func(_ job.Stream, data []byte) { written += len(data) }, tick: func() {},
			lease: func() time.Time {
				if !asked {
					asked = true
					close(rest.open)
				}
				return time.Now()
			},
		})
		if err == nil {
			_, _ = b.get(wire.Get{}, func(f file) {
				if !fs.ValidPath(f.path) {
					t.Errorf("took the file %q", f.path)
				}
			})
		}
		if _ = b.destroy(); written > limit {
			t.Errorf("took %d bytes of output", written)
		}
	})
}

// FuzzTree has an installer leave any archive. Nothing in the copy may lie outside it, or beneath a link.
func FuzzTree(f *testing.F) {
	for _, headers := range [][]tar.Header{
		{{Name: "./a-1.0.dist-info/", Typeflag: tar.TypeDir}, {Name: "./a-1.0.dist-info/x", Mode: 0o6777, Uid: 7}, {Name: "d", Typeflag: tar.TypeChar}},
		{{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "/etc"}, {Name: "link/passwd"}},
		{{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "/etc/passwd"}, {Name: "link"}},
		{{Name: "../up"}}, {{Name: "/root"}}, {{Name: "hard", Typeflag: tar.TypeLink, Linkname: "/etc/shadow"}},
	} {
		var archive bytes.Buffer
		out := tar.NewWriter(&archive)
		for _, header := range headers {
			_ = out.WriteHeader(&header)
		}
		_ = out.Close()
		f.Add(archive.Bytes())
	}
	f.Fuzz(func(t *testing.T, archive []byte) {
		var clean bytes.Buffer
		_, _ = cleanTree(&clean, bytes.NewReader(archive), 1<<20)
		kinds, in := map[string]byte{".": tar.TypeDir}, tar.NewReader(&clean)
		for h, err := in.Next(); err == nil; h, err = in.Next() {
			plain := h.Typeflag == tar.TypeDir || h.Typeflag == tar.TypeReg || h.Typeflag == tar.TypeSymlink
			if !plain || !fs.ValidPath(h.Name) || kinds[h.Name] != 0 || kinds[path.Dir(h.Name)] != tar.TypeDir || h.Mode&^0o755 != 0 || h.Uid != 0 {
				t.Errorf("copied %+v", h)
			}
			kinds[h.Name] = h.Typeflag
		}
	})
}
