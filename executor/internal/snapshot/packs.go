package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/sandtrail/sandtrail/job"
)

// A pack is its version, and then compressed with zstd, each chunk's length as a uvarint followed by its bytes.

const (
	// packsAtOnce is how many packs are written at a time.
	packsAtOnce = 2
	// maxSmallPacks is how many packs of under a chunk's size a snapshot may need before they are merged.
	maxSmallPacks = 32
)

// With these options, neither constructor can fail.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(packsAtOnce), zstd.WithWindowSize(chunkSize))
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(16*packSize))
		return decoder
	})
)

var errNewerFormat = errors.New("the snapshot is in a newer format; upgrade the worker")

// packWriter stores the chunks that an Index lacks.
type packWriter struct {
	index  *Index
	upload func(*pack, []byte)
	writes *errgroup.Group
	// written has the packs that this writer has begun. The last is being filled if buffer is not empty.
	written []*pack
	buffer  []byte
}

// newPackWriter also returns a context that ends when a write fails.
func newPackWriter(ctx context.Context, index *Index, store Store) (*packWriter, context.Context) {
	writes, ctx := errgroup.WithContext(ctx)
	writes.SetLimit(packsAtOnce)
	return &packWriter{index: index, writes: writes, upload: func(p *pack, data []byte) {
		writes.Go(func() (err error) {
			p.id, err = store.PutPack(ctx, compressor().EncodeAll(data, append(make([]byte, 0, len(data)+1024), version)))
			return err
		})
	}}, ctx
}

func (w *packWriter) add(chunk []byte) hash {
	name := sha256.Sum256(chunk)
	if _, stored := w.index.chunks[name]; stored {
		return name
	} else if len(w.buffer) == 0 {
		w.written = append(w.written, new(pack))
	}
	current := w.written[len(w.written)-1]
	w.buffer = append(binary.AppendUvarint(w.buffer, uint64(len(chunk))), chunk...)
	w.index.chunks[name], current.size = chunkPlace{current, len(chunk)}, current.size+len(chunk)
	if len(w.buffer) >= packSize {
		w.upload(current, w.buffer)
		w.buffer = make([]byte, 0, packSize+64)
	}
	return name
}

// close returns once all is stored. With a failure of the caller's or its own, the Index forgets the new chunks.
func (w *packWriter) close(failure error) error {
	if failure == nil && len(w.buffer) > 0 {
		w.upload(w.written[len(w.written)-1], w.buffer)
	}
	err := w.writes.Wait()
	if errors.Is(err, context.Canceled) || err == nil {
		err = cmp.Or(failure, err)
	}
	if err != nil {
		w.index.forget(func(p *pack) bool { return slices.Contains(w.written, p) })
	}
	return err
}

// readPack passes on each chunk of a pack.
func readPack(data []byte, each func(chunk []byte) error) error {
	if len(data) == 0 || data[0] != version {
		return errNewerFormat
	}
	plain, err := decompressor().DecodeAll(data[1:], nil)
	for err == nil && len(plain) > 0 {
		size, width := binary.Uvarint(plain)
		if width <= 0 || size > uint64(len(plain)-width) {
			return errors.New("it ends inside a chunk")
		}
		plain = plain[width:]
		err, plain = each(plain[:size]), plain[size:]
	}
	return err
}

func (x *Index) forget(unwanted func(*pack) bool) {
	maps.DeleteFunc(x.chunks, func(_ hash, place chunkPlace) bool { return unwanted(place.pack) })
}

// retirePacks forgets the packs that are mostly unused, and the small ones if they are many. The next snapshot stores
// what it needs of them anew, so that they can be deleted.
func (x *Index) retirePacks() {
	small := map[*pack]bool{}
	for _, place := range x.chunks {
		if place.pack.size < chunkSize {
			small[place.pack] = true
		}
	}
	x.forget(func(p *pack) bool { return p.used < p.size/4 || small[p] && len(small) > maxSmallPacks })
}

// keepOnly forgets the packs that hold none of a snapshot's chunks, and returns the others.
func (x *Index) keepOnly(used map[hash]bool) []job.ID {
	for _, place := range x.chunks {
		place.pack.used = 0
	}
	ids := []job.ID{}
	for name := range used {
		place := x.chunks[name]
		if place.pack.used == 0 {
			ids = append(ids, place.pack.id)
		}
		place.pack.used += place.size
	}
	x.forget(func(p *pack) bool { return p.used == 0 })
	slices.SortFunc(ids, func(a, b job.ID) int { return bytes.Compare(a[:], b[:]) })
	return ids
}
