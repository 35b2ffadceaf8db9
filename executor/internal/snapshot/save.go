package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"hash/crc32"
	"math"
	"slices"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/tunnel"
	"github.com/sandtrail/sandtrail/job"
)

// maxPasses is how often a box is scanned for one snapshot while files vanish before they are read. A file that was
// renamed in between would otherwise be missing.
const maxPasses = 3

// saver is one Save under way.
type saver struct {
	*Index
	box   Box
	packs *packWriter
	// room is how many more bytes the guest may send in this pass.
	room int64
	// fetched has the files that this pass has read, by their version in the scan.
	fetched map[fileVersion]fetchedFile
}

type fetchedFile struct {
	wire.Entry
	extents []extent
}

// Save stores what has changed in a box whose disk has a size. Files may change meanwhile; each is then saved as it was
// while it was read. The Index takes the result for the last snapshot, so if that is not kept, the Index must not be.
func (x *Index) Save(ctx context.Context, box Box, store Store, disk job.Size) (result Snapshot, err error) {
	if x.chunks == nil {
		x.chunks, x.files = map[hash]chunkPlace{}, map[fileVersion][]extent{}
	}
	x.retirePacks()
	s := &saver{Index: x, box: box}
	s.packs, ctx = newPackWriter(ctx, x, store)
	var entries []wire.Entry
	for pass, whole := 0, false; pass < maxPasses && !whole && err == nil; pass++ {
		if entries, result.LeftOut, err = scan(ctx, box); err == nil {
			s.room = 4 * int64(disk)
			whole, err = s.fetch(ctx, entries)
		}
	}
	var used map[hash]bool
	if err == nil {
		used, err = s.list(entries, &result)
	}
	if err := s.packs.close(err); err != nil {
		return Snapshot{}, err
	}
	result.Packs = x.keepOnly(used)
	return result, nil
}

// stored returns a file's extents, if all of its chunks are stored.
func (x *Index) stored(e wire.Entry) (extents []extent, ok bool) {
	extents, ok = x.files[versionOf(e)]
	return extents, ok && !slices.ContainsFunc(extents, func(part extent) bool { return x.chunks[part.Chunk].pack == nil })
}

// fetch reads the files that are not stored, and reports whether all were still there.
func (s *saver) fetch(ctx context.Context, entries []wire.Entry) (whole bool, err error) {
	s.fetched = map[fileVersion]fetchedFile{}
	var (
		wanted []*wire.Entry
		paths  []string
	)
	for i, e := range entries {
		if _, listed := s.fetched[versionOf(e)]; listed || !hasContent(e) {
			continue
		} else if _, ok := s.stored(e); !ok {
			wanted, paths, s.fetched[versionOf(e)] = append(wanted, &entries[i]), append(paths, e.Path), fetchedFile{}
		}
	}
	if wanted == nil {
		return true, nil
	}
	in, done := requestFiles(ctx, s.box, paths)
	defer done()
	buffer := make([]byte, 0, chunkSize)
	whole = true
	for _, e := range wanted {
		file, err := s.receiveFile(in, buffer)
		if err != nil {
			return false, err
		} else if s.fetched[versionOf(*e)] = file; file.Mode == 0 {
			whole = false
		} else if !file.Recent {
			s.files[versionOf(file.Entry)] = file.extents
		}
	}
	return whole, nil
}

// receiveFile returns the zero value for a file that is gone.
func (s *saver) receiveFile(in *tunnel.Reader, chunk []byte) (file fetchedFile, err error) {
	first, err := in.Next()
	if err != nil || first.Kind == wire.KindSkipped {
		return file, err
	} else if file.Entry, err = wire.Decode[wire.Entry](first); err != nil {
		return file, err
	}
	var start int64
	endChunk := func() {
		if len(chunk) > 0 {
			file.extents = append(file.extents, extent{start, s.packs.add(chunk)})
			start, chunk, s.room = start+int64(len(chunk)), chunk[:0], s.room-max(int64(len(chunk)), 1024)
		}
	}
	err = receive(in, func(frame wire.Frame) error {
		if s.room < 0 {
			return errors.New("the guest sent more than its disk holds")
		} else if frame.Kind == wire.KindSeek {
			endChunk()
			seek, err := wire.Decode[wire.Seek](frame)
			start = max(seek.Offset, start)
			return err
		}
		for data := frame.Payload; len(data) > 0; {
			left := chunkSize - int(uint64(start)%chunkSize) - len(chunk)
			n := min(left, len(data))
			if chunk, data = append(chunk, data[:n]...), data[n:]; n == left {
				endChunk()
			}
		}
		return nil
	})
	endChunk()
	return file, err
}

// list stores the groups of entries, fills in the snapshot, and returns all the chunks that it needs.
func (s *saver) list(entries []wire.Entry, into *Snapshot) (used map[hash]bool, err error) {
	used, into.Root = make(map[hash]bool, len(s.chunks)), []byte{version}
	var (
		present = make(map[fileVersion][]extent, len(s.files))
		group   []entry
		encoded bytes.Buffer
	)
	endGroup := func() {
		encoded.Reset()
		err = cmp.Or(err, gob.NewEncoder(&encoded).Encode(group))
		name := s.packs.add(encoded.Bytes())
		into.Root, used[name], group = append(into.Root, name[:]...), true, group[:0]
	}
	for _, e := range entries {
		stored := entry{Path: e.Path, Link: e.Link, Mode: e.Mode, Modified: e.Modified, Attributes: e.Attributes}
		if e.Owner != nil {
			stored.Owner = []uint32{e.Owner.User, e.Owner.Group}
		}
		if file, read := s.fetched[versionOf(e)]; read && file.Mode == 0 {
			continue
		} else if read {
			e, stored.Mode, stored.Modified, stored.Extents = file.Entry, file.Mode, file.Modified, file.extents
		} else if hasContent(e) {
			stored.Extents = s.files[versionOf(e)]
		}
		if extents, known := s.files[versionOf(e)]; known && hasContent(e) {
			present[versionOf(e)] = extents
		}
		if hasContent(e) {
			stored.Size, into.Bytes = e.Size, into.Bytes+min(e.Size, math.MaxInt64-into.Bytes) // Sparse files may be of any size.
		}
		if e.Shared && e.Mode&wire.TypeMask != wire.TypeFolder {
			stored.Inode = e.Inode
		}
		for _, part := range stored.Extents {
			used[part.Chunk] = true
		}
		into.Files++
		if group = append(group, stored); crc32.ChecksumIEEE([]byte(stored.Path))%groupEntries == 0 || len(group) == 8*groupEntries {
			endGroup()
		}
	}
	if s.files = present; len(group) > 0 {
		endGroup()
	}
	return used, err
}
