package snapshot

import (
	"context"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/internal/lib/tunnel"
	"github.com/sandtrail/sandtrail/job"
)

// clockTick is more than the step of the clock that stamps files.
const clockTick = 20 * time.Millisecond

// restorer is one Restore under way.
type restorer struct {
	index *Index
	// sections has each chunk of the snapshot's packs.
	sections map[hash]spool.Section
	used     map[hash]bool
	// extents has those of each file, by path.
	extents map[string][]extent
}

// Restore fills a box that is empty, and in which nothing runs, and returns its Index. It checks every chunk against
// its name. The chunks wait in scratch meanwhile.
func Restore(ctx context.Context, box Box, store Store, from Snapshot, scratch *spool.Spool) (Index, error) {
	index := Index{chunks: map[hash]chunkPlace{}, files: map[fileVersion][]extent{}}
	r := &restorer{index: &index, sections: map[hash]spool.Section{}, used: map[hash]bool{}, extents: map[string][]extent{}}
	if len(from.Root)%sha256.Size != 1 || from.Root[0] != version {
		return Index{}, errNewerFormat
	}
	for _, id := range from.Packs {
		if err := r.download(ctx, store, id, scratch); err != nil {
			return Index{}, fmt.Errorf("read the pack %s: %w", id, err)
		}
	}
	if err := r.fill(ctx, box, from.Root[1:]); err != nil {
		return Index{}, err
	}
	index.keepOnly(r.used)
	entries, _, err := scan(ctx, box)
	for _, e := range entries {
		// A writable root has files that the guest made, and the snapshot may lack.
		if extents, restored := r.extents[e.Path]; restored && hasContent(e) {
			index.files[versionOf(e)] = extents
		}
	}
	if len(index.files) > 0 {
		time.Sleep(clockTick) // So that the next change to any file gives it another version.
	}
	return index, err
}

func (r *restorer) download(ctx context.Context, store Store, id job.ID, scratch *spool.Spool) error {
	data, err := store.GetPack(ctx, id)
	if err != nil {
		return err
	}
	p := &pack{id: id}
	return readPack(data, func(chunk []byte) error {
		name, start := sha256.Sum256(chunk), scratch.Size()
		_, err := scratch.Write(chunk)
		r.index.chunks[name], r.sections[name], p.size = chunkPlace{p, len(chunk)}, scratch.Since(start), p.size+len(chunk)
		return err
	})
}

func (r *restorer) open(ctx context.Context, name hash) (io.ReadCloser, error) {
	section, found := r.sections[name]
	if r.used[name] = true; !found {
		return nil, fmt.Errorf("the snapshot is damaged: no pack has its chunk %x", name)
	}
	return section.Open(ctx)
}

func (r *restorer) fill(ctx context.Context, box Box, groups []byte) error {
	stream, done := box.OpenService(ctx, wire.ServiceRestore)
	defer done()
	out, buffer := tunnel.NewWriter(stream), make([]byte, wire.MaxData)
	for name := range slices.Chunk(groups, sha256.Size) {
		var group []entry
		encoded, err := r.open(ctx, hash(name))
		if err == nil {
			err = gob.NewDecoder(encoded).Decode(&group)
		}
		for i := 0; err == nil && i < len(group); i++ {
			err = r.send(ctx, out, group[i], buffer)
		}
		if err != nil {
			return err
		} else if out.Flush() != nil {
			break // The guest's answer says why.
		}
	}
	_ = stream.CloseWrite()
	return receive(tunnel.NewReader(stream, wire.MaxReply), func(wire.Frame) error { return errors.New("the guest sent a frame out of turn") })
}

func (r *restorer) send(ctx context.Context, out *tunnel.Writer, e entry, buffer []byte) error {
	sent := wire.Entry{
		Path: e.Path, Link: e.Link, Mode: e.Mode, Size: e.Size, Modified: e.Modified, Inode: e.Inode, Shared: e.Inode != 0, Attributes: e.Attributes,
	}
	if len(e.Owner) == 2 {
		sent.Owner = &wire.Owner{User: e.Owner[0], Group: e.Owner[1]}
	}
	out.Queue(wire.Encode(wire.KindEntry, sent))
	r.extents[e.Path] = e.Extents
	for _, part := range e.Extents {
		chunk, err := r.open(ctx, part.Chunk)
		if part.Offset > 0 {
			out.Queue(wire.Encode(wire.KindSeek, wire.Seek{Offset: part.Offset}))
		}
		for err == nil {
			var n int
			if n, err = chunk.Read(buffer); n > 0 {
				out.Queue(wire.Frame{Kind: wire.KindData, Payload: buffer[:n]})
			}
		}
		if !errors.Is(err, io.EOF) {
			return err
		}
	}
	return nil
}
