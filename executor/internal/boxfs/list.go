package boxfs

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/wscall"
)

// maxListingBytes bounds the paths of one reply.
const maxListingBytes = 4 << 20

func (f *FS) describe(at Place, shown string) (wscall.Entry, error) {
	info, err := at.Lstat(at.Path)
	if err != nil {
		return wscall.Entry{}, err
	}
	entry := wscall.Entry{Path: []byte(shown), Mode: info.Mode(), Size: info.Size(), Modified: info.ModTime().UTC()}
	if info.Mode().Type() != fs.ModeSymlink {
		entry.Metadata = readMetadata(at)
		return entry, nil
	}
	target, err := at.Readlink(at.Path)
	entry.Link = []byte(target)
	if end, err := f.resolve(at.callPath(), true); err == nil {
		// It may have become a link since, which is not followed again.
		if info, err := end.Lstat(end.Path); err == nil {
			entry.Resolved = &wscall.Entry{Path: []byte(end.callPath()), Mode: info.Mode(), Size: info.Size(), Modified: info.ModTime().UTC()}
		}
	}
	return entry, err
}

// callPath returns the place as a request names it.
func (at Place) callPath() string {
	if at.Name() == wire.Sandbox {
		return at.Path
	}
	return path.Join(at.Name(), at.Path)
}

// list returns a page of a folder in order of name. Next is the last name, in hex, since a name may hold any bytes.
func (f *FS) list(at Place, r wscall.Request) (reply wscall.Reply, err error) {
	after, err := hex.DecodeString(r.After)
	if err != nil {
		return reply, errors.New("after is not the next of an earlier page")
	}
	dir, err := at.OpenFile(at.Path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return reply, err
	}
	defer dir.Close()
	// Only the first names are kept, so that memory follows the page and not the folder.
	var names []string
	for err == nil {
		var more []string
		more, err = dir.Readdirnames(4096)
		names = append(names, slices.DeleteFunc(more, func(name string) bool { return name <= string(after) })...)
		slices.Sort(names)
		names = names[:min(len(names), r.Limit+1)]
	}
	if !errors.Is(err, io.EOF) {
		return reply, err
	}
	size := 0
	for i, name := range names {
		if i == r.Limit || size > maxListingBytes {
			reply.Next = hex.EncodeToString([]byte(names[i-1]))
			break
		}
		entry, err := f.describe(Place{at.Root, path.Join(at.Path, name)}, path.Join(r.Path, name))
		if err == nil {
			reply.Entries, size = append(reply.Entries, entry), size+entrySize(entry)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return reply, err
		}
	}
	return reply, nil
}

// find returns the first regular files of the sandbox, in order of path.
func (f *FS) find(limit int) (reply wscall.Reply, err error) {
	size := 0
	err = f.walk(false, func(e wire.Entry, skipped error) error {
		if skipped != nil || e.Mode&wire.TypeMask != wire.TypeFile {
			return nil //nolint:nilerr // What cannot be read is no file to list.
		} else if size += len(e.Path); len(reply.Entries) == limit || size > maxListingBytes {
			reply.Next = "more"
			return fs.SkipAll
		}
		reply.Entries = append(reply.Entries, wscall.Entry{Path: []byte(e.Path), Size: e.Size})
		return nil
	})
	if errors.Is(err, fs.SkipAll) {
		err = nil
	}
	slices.SortFunc(reply.Entries, func(a, b wscall.Entry) int { return bytes.Compare(a.Path, b.Path) })
	return reply, err
}

// entrySize is the number of an entry's bytes that a job can choose.
func entrySize(e wscall.Entry) int {
	size := len(e.Path) + len(e.Link)
	for name, value := range e.Metadata {
		size += 6 * (len(name) + len(value)) // JSON may escape each byte.
	}
	if e.Resolved != nil {
		size += len(e.Resolved.Path)
	}
	return size
}
