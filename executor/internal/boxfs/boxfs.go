// Package boxfs is the guest's access to a box's files: direct calls, and the reading and restoring of snapshots.
//
// The guest has more rights than a job, so it reaches nothing outside the two folders that jobs keep files in,
// whatever links a job has made or makes meanwhile. Only the snapshots of a writable root go further.
package boxfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/internal/lib/tartree"
	"github.com/sandtrail/sandtrail/internal/lib/wscall"
)

// maxLinkHops is the kernel's own limit.
const maxLinkHops = 40

// FS is safe for concurrent use.
type FS struct {
	Sandbox, Temporary *os.Root
	// Changes is the upper layer of a writable root, which is an overlay. It is nil in any other box.
	Changes *os.Root
	// owner is the job's user and group, who get all that is made.
	owner int
	// aliases are further paths of Sandbox.
	aliases  []string
	watchers polledWatchers
}

// Open opens the box's folders.
func Open(sandbox, temporary string, owner int, aliases ...string) (f *FS, err error) {
	f = &FS{owner: owner, aliases: aliases}
	if f.Sandbox, err = os.OpenRoot(sandbox); err == nil {
		f.Temporary, err = os.OpenRoot(temporary)
	}
	return f, err
}

// Place is a path within one of the folders.
type Place struct {
	*os.Root
	Path string
}

// At returns the place of a clean path that is relative to the sandbox, or starts with one of the folders.
func (f *FS) At(name string) Place {
	for _, root := range []*os.Root{f.Temporary, f.Sandbox} {
		if rest, inside := strings.CutPrefix(name+"/", root.Name()+"/"); inside {
			return Place{root, path.Clean(rest)}
		}
	}
	for _, alias := range f.aliases {
		if rest, inside := strings.CutPrefix(name+"/", alias+"/"); inside {
			return Place{f.Sandbox, path.Clean(rest)}
		}
	}
	return Place{f.Sandbox, name}
}

// resolve is At for a path with links in it, absolute ones too. With follow it also resolves the last element.
func (f *FS) resolve(name string, follow bool) (Place, error) {
	hops := 0
	var walk func(name string, follow bool) string
	walk = func(name string, follow bool) string {
		if name == "/" {
			return name
		}
		dir := walk(path.Dir(name), true)
		name = path.Join(dir, path.Base(name))
		target, err := os.Readlink(name)
		if err != nil || !follow {
			return name
		} else if hops++; hops > maxLinkHops {
			return name
		}
		return walk(from(dir, target), true)
	}
	at := f.At(walk(from(f.Sandbox.Name(), name), follow))
	if hops > maxLinkHops {
		return at, unix.ELOOP
	} else if path.IsAbs(at.Path) {
		return at, wscall.Errorf(wscall.BadPath, "%s leads outside %s and %s", name, f.Sandbox.Name(), f.Temporary.Name())
	}
	return at, nil
}

func from(dir, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(dir, name)
}

func (f *FS) unpacker(root *os.Root) tartree.Unpacker {
	return tartree.Unpacker{Root: root, Created: func(name string) error { return root.Lchown(name, f.owner, f.owner) }}
}

// Unpack unpacks a tar archive for the job's user, in a folder that it makes if need be.
func (f *FS) Unpack(at Place, archive io.Reader) error {
	dir, err := f.openFolder(at, true)
	if err != nil {
		return err
	}
	defer dir.Close()
	return f.unpacker(dir).Unpack(archive)
}

// MakeFolder makes a folder for the job's user, and those above it, unless something has its name already.
func (f *FS) MakeFolder(at Place) error { return f.unpacker(at.Root).MakeFolder(at.Path) }

// MakeParent is MakeFolder for the folder that holds a place.
func (f *FS) MakeParent(at Place) error { return f.MakeFolder(Place{at.Root, path.Dir(at.Path)}) }

// openFile opens a regular file. Without O_NONBLOCK, a pipe in its place would block.
func openFile(at Place, flags int) (*os.File, fs.FileInfo, error) {
	file, err := at.OpenFile(at.Path, flags|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && info.IsDir() {
		err = unix.EISDIR
	} else if err == nil && !info.Mode().IsRegular() {
		err = errNotRegular
	}
	if err != nil {
		_ = file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

var errNotRegular = errors.New("it is not a regular file")
