// Package snapshot saves the files of a box, and restores them in another.
//
// Files are cut into chunks, each named by its SHA-256. The list of entries is stored as chunks too, in groups whose
// boundaries depend only on the paths, so a change to one file adds one group. New chunks are gathered in packs, and a
// snapshot is the names of its groups together with the packs that hold all of its chunks.
package snapshot

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/tunnel"
	"github.com/sandtrail/sandtrail/job"
)

const (
	// version starts each pack and each root.
	version = 1
	// A chunk never crosses a multiple of chunkSize in its file, so a change in place adds only the chunks that it touches.
	chunkSize = 1 << 20
	packSize  = 4 << 20
	// groupEntries is the mean size of a group.
	groupEntries = 256
)

// Store keeps packs. Its methods may be called from several goroutines at once.
type Store interface {
	PutPack(ctx context.Context, data []byte) (job.ID, error)
	GetPack(ctx context.Context, id job.ID) ([]byte, error)
}

// Box is the connection to a guest.
type Box interface {
	OpenService(ctx context.Context, service wire.Service) (stream *tunnel.Stream, done func())
}

// Snapshot is the state of a box's files.
type Snapshot struct {
	Root  []byte
	Packs []job.ID
	// Files counts all entries, and Bytes is the size of the regular files.
	Files, Bytes int64
	// LeftOut names the first few paths that could not be saved, each with the reason.
	LeftOut []string
}

type hash = [sha256.Size]byte

// entry and extent are stored with encoding/gob, so their fields may be added to but not renamed.
type entry struct {
	Path, Link     string
	Mode           uint32
	Size, Modified int64
	// Inode is the same for the names of one file, and 0 for a file that has only one.
	Inode   int64
	Extents []extent
	// Attributes and Owner are as those of a wire.Entry. Owner has a user and a group, or nothing.
	Attributes []string
	Owner      []uint32
}

type extent struct {
	Offset int64
	Chunk  hash
}

// fileVersion tells a file's contents apart without reading them.
type fileVersion struct{ inode, size, modified, changed int64 }

func versionOf(e wire.Entry) fileVersion { return fileVersion{e.Inode, e.Size, e.Modified, e.Changed} }

// Index knows what of a box is stored already. The zero value knows nothing. It is not safe for concurrent use.
type Index struct {
	chunks map[hash]chunkPlace
	files  map[fileVersion][]extent
}

type chunkPlace struct {
	pack *pack
	size int
}

type pack struct {
	id job.ID
	// size is that of its chunks, and used that of those which the last snapshot needs.
	size, used int
}

// receive passes on the frames of a service up to its Done.
func receive(in *tunnel.Reader, each func(wire.Frame) error) error {
	for {
		frame, err := in.Next()
		if errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF
		} else if err != nil {
			return err
		}
		if frame.Kind == wire.KindDone {
			done, err := wire.Decode[wire.Done](frame)
			if err == nil && done.Fault != "" {
				err = &GuestError{done.Fault}
			}
			return err
		} else if err := each(frame); err != nil {
			return err
		}
	}
}

// GuestError is a failure in the box, such as a disk that is too small. Its text may hold a path of the user's.
type GuestError struct{ text string }

func (e *GuestError) Error() string { return e.text }

// maxListingBytes bounds the memory that a box's entries take in the worker.
const maxListingBytes = 256 << 20

// scan lists a box's entries, but for sockets, which mean nothing without their process.
func scan(ctx context.Context, box Box) (entries []wire.Entry, leftOut []string, err error) {
	const entryOverhead, maxLeftOut = 200, 3
	stream, done := box.OpenService(ctx, wire.ServiceScan)
	defer done()
	size := 0
	err = receive(tunnel.NewReader(stream, wire.MaxReply), func(frame wire.Frame) error {
		if size += len(frame.Payload) + entryOverhead; size > maxListingBytes {
			return fmt.Errorf("the list of its files is longer than %v", job.Size(maxListingBytes))
		}
		if frame.Kind == wire.KindSkipped {
			skipped, err := wire.Decode[wire.Skipped](frame)
			if len(leftOut) < maxLeftOut {
				leftOut = append(leftOut, fmt.Sprintf("%.200q: %.200s", skipped.Path, skipped.Reason))
			}
			return err
		}
		e, err := wire.Decode[wire.Entry](frame)
		if slices.Contains([]uint32{wire.TypeFile, wire.TypeFolder, wire.TypeLink, wire.TypePipe, wire.TypeRemoved}, e.Mode&wire.TypeMask) {
			entries = append(entries, e)
		}
		return err
	})
	return entries, leftOut, err
}

func hasContent(e wire.Entry) bool { return e.Mode&wire.TypeMask == wire.TypeFile && e.Size > 0 }
