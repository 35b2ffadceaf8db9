package snapshot

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/sandtrail/sandtrail/executor/internal/boxfs"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/dev/filetree"
	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/internal/lib/tunnel"
	"github.com/sandtrail/sandtrail/job"
)

type memoryStore struct{ packs sync.Map }

func (s *memoryStore) PutPack(_ context.Context, data []byte) (job.ID, error) {
	id := job.NewID()
	s.packs.Store(id, data)
	return id, nil
}

func (s *memoryStore) GetPack(_ context.Context, id job.ID) ([]byte, error) {
	data, _ := s.packs.Load(id)
	return data.([]byte), nil
}

// served is a box whose guest is a function.
type served func(service wire.Service, stream *tunnel.Stream) error

func (serve served) OpenService(_ context.Context, service wire.Service) (*tunnel.Stream, func()) {
	var (
		running sync.WaitGroup
		tunnels [2]*tunnel.Tunnel
		writers [2]*io.PipeWriter
		readers [2]*io.PipeReader
	)
	for end := range tunnels {
		readers[1-end], writers[end] = io.Pipe()
		tunnels[end] = tunnel.New(tunnel.NewWriter(writers[end]), tunnel.End(end), func(stream *tunnel.Stream, _ []byte) {
			defer running.Done()
			if serve(service, stream) == nil {
				_ = stream.CloseWrite()
			}
		})
	}
	for end, t := range tunnels {
		running.Go(func() {
			defer t.Break()
			in := tunnel.NewReader(readers[end], wire.MaxData)
			for frame, err := in.Next(); err == nil; frame, err = in.Next() {
				_ = t.Receive(frame)
			}
		})
	}
	running.Add(1)
	return tunnels[tunnel.Client].Open(nil), func() {
		_, _ = writers[0].Close(), writers[1].Close()
		running.Wait()
	}
}

// realBox keeps its files in a folder, with the guest's own code.
func realBox(t *testing.T, dir string) (*boxfs.FS, Box) {
	const sameOwner = -1
	files, err := boxfs.Open(dir, dir, sameOwner)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = files.Sandbox.Close(), files.Temporary.Close() })
	return files, served(func(service wire.Service, stream *tunnel.Stream) error { return files.ServeSnapshot(service, stream) })
}

func restore(t *testing.T, box Box, store Store, from Snapshot) (Index, error) {
	scratch := spool.New("", 64<<20)
	defer scratch.Close()
	return Restore(t.Context(), box, store, from, scratch)
}

func frames(all ...wire.Frame) []byte {
	var stream bytes.Buffer
	out := tunnel.NewWriter(&stream)
	for _, frame := range all {
		_ = out.Send(frame)
	}
	return stream.Bytes()
}

// FuzzRoundTrip saves any tree, restores it, and does the same after any change to the copy. Both must be exact.
func FuzzRoundTrip(f *testing.F) {
	for i, script := range filetree.Seeds {
		f.Add(script, filetree.Seeds[(i+1)%len(filetree.Seeds)], uint16(i*5000), false)
	}
	f.Add("f a 644 across two chunks", "f b 644 and then again", uint16(3), true)
	f.Fuzz(func(t *testing.T, first, second string, offset uint16, large bool) {
		if len(first+second) > 2000 {
			return
		}
		start := int64(offset)
		if large && offset < 100 { // Large files are slow to compare, so few inputs get one.
			start = chunkSize - start
		}
		top, store, index := filetree.Top(t, "0", "1", "2"), new(memoryStore), Index{}
		files, box := realBox(t, top+"/0")
		for round, script := range []string{first, second} {
			_ = files.Unpack(files.At("."), bytes.NewReader(filetree.Archive(script, top)))
			// This changes a file in place, and leaves holes in it.
			if file, err := files.Sandbox.OpenFile("sparse", os.O_WRONLY|os.O_CREATE, 0o644); err == nil {
				_, _ = file.WriteAt([]byte(script), start<<round)
				_ = file.Close()
			}
			want, next := filetree.List(t, files.Sandbox.Name()), fmt.Sprint(top, "/", round+1)
			saved, err := index.Save(t.Context(), box, store, job.GiB)
			if err == nil {
				files, box = realBox(t, next)
				index, err = restore(t, box, store, saved)
			}
			if got := filetree.List(t, next); err != nil || got != want {
				t.Fatalf("round %d gave %v, and:\n%swant:\n%s", round, err, got, want)
			}
		}
	})
}

// FuzzSave has a guest answer anything. What is accepted must be a snapshot whose chunks are all stored, or a layer
// that is a whole archive within the disk's size.
func FuzzSave(f *testing.F) {
	entry := func(name string, kind uint32, size int64) wire.Frame {
		return wire.Encode(wire.KindEntry, wire.Entry{Path: name, Mode: kind | 0o755, Size: size, Inode: size, Shared: true, Attributes: []string{wire.Opaque}, Owner: &wire.Owner{}})
	}
	done, data := wire.Encode(wire.KindDone, wire.Done{}), wire.Frame{Kind: wire.KindData, Payload: []byte("ab")}
	content := frames(entry("a", wire.TypeFile, 9), data, wire.Encode(wire.KindSeek, wire.Seek{Offset: 7}), data, done)
	f.Add(frames(entry(".", wire.TypeFolder, 0), entry("a", wire.TypeFile, 9), entry("b", wire.TypeFile, 9), entry("c", wire.TypeLink, 0), done), content)
	f.Add(frames(entry("/", wire.TypeFolder, 0), entry("/a", wire.TypeFolder, 0), entry("/a/b", wire.TypeFile, 9), entry("/c", wire.TypeRemoved, 0), done), content)
	f.Add(frames(entry("a", wire.TypeFile, 1), wire.Encode(wire.KindSkipped, wire.Skipped{}), done), frames(wire.Encode(wire.KindSkipped, wire.Skipped{})))
	huge := entry("a", wire.TypeFile, 1<<62)
	f.Add(frames(huge, huge, done), frames(huge, done))
	f.Fuzz(func(t *testing.T, scanned, fetched []byte) {
		const disk = 8 * job.KiB
		answering := func(answers map[wire.Service][]byte) served {
			return func(service wire.Service, stream *tunnel.Stream) error {
				if service != wire.ServiceScan {
					_, _ = io.Copy(io.Discard, stream)
				}
				_, err := stream.Write(answers[service])
				return err
			}
		}
		box := answering(map[wire.Service][]byte{wire.ServiceScan: scanned, wire.ServiceFetch: fetched})
		willing := answering(map[wire.Service][]byte{wire.ServiceScan: frames(done), wire.ServiceRestore: frames(done)})
		store, index := new(memoryStore), Index{}
		for range 2 { // The second builds on the first.
			saved, err := index.Save(t.Context(), box, store, disk)
			if err != nil {
				break
			} else if _, err := restore(t, willing, store, saved); err != nil || saved.Bytes < 0 {
				t.Fatalf("a snapshot of %d bytes gave %v", saved.Bytes, err)
			}
		}
		var layer bytes.Buffer
		if WriteLayer(t.Context(), box, &layer, disk) != nil {
			return
		}
		for in, size := tar.NewReader(&layer), int64(0); ; {
			header, err := in.Next()
			if errors.Is(err, io.EOF) {
				return
			} else if err != nil {
				t.Fatal(err)
			} else if size += header.Size; size > int64(disk) || !filepath.IsLocal(header.Name) {
				t.Fatalf("the layer has %+v", header)
			}
		}
	})
}

// openUnder counts this process's descriptors of what is in a folder.
func openUnder(dir string) (count int) {
	descriptors, _ := filepath.Glob("/proc/self/fd/*")
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); strings.HasPrefix(target, dir+"/") {
			count++
		}
	}
	return count
}

// FuzzRestore restores a snapshot with any entries, from a pack with any further bytes. A guest that was tampered with
// may have saved it. Nothing outside the box may change.
func FuzzRestore(f *testing.F) {
	for _, script := range append(filetree.Seeds, "l a 777 ..\nh b 644 a\nd a/../c 755\nd .. 700\nd / 755") {
		f.Add(script, []byte("\x02ab"), int64(1))
	}
	f.Add("f a 644", []byte("\xff\x01"), int64(-1))
	kinds := map[string]uint32{"f": wire.TypeFile, "h": wire.TypeFile, "d": wire.TypeFolder, "l": wire.TypeLink, "p": wire.TypePipe, "r": wire.TypeRemoved}
	f.Fuzz(func(t *testing.T, script string, further []byte, offset int64) {
		top, content := filetree.Top(t, "box"), []byte("content")
		var group []entry
		for line := range strings.SplitSeq(script, "\n") {
			words := append(strings.Fields(line), "", "", "", "")
			group = append(group, entry{
				Path: words[1], Link: words[3], Mode: kinds[words[0]] | 0o700, Size: 9, Inode: int64(len(words[2]) % 2), Extents: []extent{{offset, sha256.Sum256(content)}},
			})
		}
		var listing bytes.Buffer
		packs, store := &packWriter{index: &Index{chunks: map[hash]chunkPlace{}}}, new(memoryStore)
		if err := gob.NewEncoder(&listing).Encode(group); err != nil || listing.Len() > chunkSize {
			return
		}
		_, name := packs.add(content), packs.add(listing.Bytes())
		id, _ := store.PutPack(t.Context(), compressor().EncodeAll(append(packs.buffer, further...), []byte{version}))
		// The further bytes may start with a chunk, which is then read as a group too.
		root, other := append([]byte{version}, name[:]...), sha256.Sum256(further[min(len(further), 1):])
		if offset%2 == 0 {
			root = append(root, other[:]...)
		}
		outside := filetree.List(t, top, "box")
		_, box := realBox(t, top+"/box")
		before := openUnder(top)
		_, err := restore(t, box, store, Snapshot{Root: root, Packs: []job.ID{id}})
		if leaked := openUnder(top) - before; leaked > 0 {
			t.Errorf("%d descriptors were left open, and the error was %v", leaked, err)
		}
		if now := filetree.List(t, top, "box"); now != outside {
			t.Fatalf("this:\n%sbecame:\n%sand the error was %v", outside, now, err)
		} else if info, err := os.Stat(top + "/box"); err != nil || info.Mode().Perm() == 0 {
			t.Errorf("nobody can enter the box's folder: %v", err)
		}
	})
}
