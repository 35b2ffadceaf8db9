// Package snapshot saves the files of a box, and restores them in another.
//
// Files are cut into chunks, each named by its SHA-256. The list of entries is stored as chunks too, in groups whose
// boundaries depend only on the paths, so a change to one file adds one group. New chunks are gathered in packs, and a
// snapshot is the names of its groups together with the packs that hold all of its chunks.
package snapshot

import (
	"context"
	"crypto/sha256"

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

func hasContent(e wire.Entry) bool { return e.Mode&wire.TypeMask == wire.TypeFile && e.Size > 0 }
