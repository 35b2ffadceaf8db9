package boxfs

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/tunnel"
)

// restorer fills an empty sandbox in which nothing runs.
type restorer struct {
	*FS
	// above has the folder that is being filled, and those that hold it. Their modes and times are set on leaving them.
	above []openFolder
	// named has the first path of each inode that has several.
	named map[int64]string
	// file is the one whose content is arriving, if any, and entry the last that was made.
	file  *os.File
	entry wire.Entry
}

type openFolder struct {
	wire.Entry
	fd int
}

func (f *FS) restore(in *tunnel.Reader) error {
	top, err := unix.Open(f.Sandbox.Name(), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	r := &restorer{FS: f, named: map[int64]string{}, above: []openFolder{{wire.Entry{Path: ".", Mode: wire.TypeFolder | 0o755}, top}}}
	defer r.close()
	for err == nil {
		var frame wire.Frame
		if frame, err = in.Next(); err == nil {
			err = r.take(frame)
		}
	}
	if errors.Is(err, io.EOF) {
		err = cmp.Or(r.finishFile(), r.leave(""))
	}
	if err != nil {
		return explain(r.entry.Path, true, err)
	}
	return nil
}

// close closes what a failure has left open.
func (r *restorer) close() {
	_ = r.file.Close() // A nil file only returns an error.
	for _, folder := range r.above {
		_ = unix.Close(folder.fd)
	}
}

func (r *restorer) take(frame wire.Frame) (err error) {
	if frame.Kind != wire.KindEntry && r.file == nil {
		return nil // It is a further name of a file that has its content.
	}
	switch frame.Kind {
	case wire.KindData:
		_, err = r.file.Write(frame.Payload)
	case wire.KindSeek:
		var seek wire.Seek
		if seek, err = wire.Decode[wire.Seek](frame); err == nil {
			_, err = r.file.Seek(seek.Offset, io.SeekStart)
		}
	default:
		if err = r.finishFile(); err != nil {
			return err
		}
		if r.entry, err = wire.Decode[wire.Entry](frame); err == nil {
			err = r.create(r.entry)
		}
	}
	return err
}

// create makes an entry in a folder that it has made itself, so no path can lead through a link.
func (r *restorer) create(e wire.Entry) (err error) {
	if e.Path == "." {
		r.above[0].Entry = e
		return nil
	} else if e.Path == "/" {
		return r.enterRoot(e)
	} else if err := r.leave(path.Dir(e.Path)); err != nil || len(r.above) == 0 {
		return cmp.Or(err, errors.New("its folder is not in the snapshot"))
	}
	dir, name := r.above[len(r.above)-1].fd, path.Base(e.Path)
	kind := e.Mode & wire.TypeMask
	if path.IsAbs(e.Path) {
		if err := clearForChange(e); err != nil || kind == wire.TypeRemoved {
			return err
		}
	}
	if first, seen := r.named[e.Inode]; seen && e.Shared {
		return unix.Linkat(unix.AT_FDCWD, from(r.Sandbox.Name(), first), dir, name, 0)
	} else if e.Shared && kind != wire.TypeFolder {
		r.named[e.Inode] = e.Path
	}
	var fd int
	switch kind {
	case wire.TypeFolder:
		if err = unix.Mkdirat(dir, name, 0o700); err == nil || errors.Is(err, unix.EEXIST) && path.IsAbs(e.Path) {
			fd, err = unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
			r.above = append(r.above, openFolder{e, fd})
		}
		return err
	case wire.TypeFile:
		if fd, err = unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600); err == nil {
			r.file = os.NewFile(uintptr(fd), name)
		}
		return err
	case wire.TypeLink:
		err = unix.Symlinkat(e.Link, dir, name)
	case wire.TypePipe:
		err = unix.Mkfifoat(dir, name, 0o600)
	default:
		err = errors.New("it is of an unknown type")
	}
	if err != nil {
		return err
	}
	return r.describe(dir, name, e)
}

func (r *restorer) finishFile() error {
	if r.file == nil {
		return nil
	}
	err := cmp.Or(r.file.Truncate(r.entry.Size), r.file.Close())
	r.file = nil
	return cmp.Or(err, r.describe(r.above[len(r.above)-1].fd, path.Base(r.entry.Path), r.entry))
}

// leave closes the open folders, up to the one with a path.
func (r *restorer) leave(upTo string) error {
	for len(r.above) > 0 && r.above[len(r.above)-1].Path != upTo {
		last := r.above[len(r.above)-1]
		r.above = r.above[:len(r.above)-1]
		dir, name := unix.AT_FDCWD, from(r.Sandbox.Name(), last.Path)
		if len(r.above) > 0 {
			dir, name = r.above[len(r.above)-1].fd, path.Base(last.Path)
		}
		if err := cmp.Or(r.describe(dir, name, last.Entry), unix.Close(last.fd)); err != nil {
			return err
		}
	}
	return nil
}

// describe sets the owner first, since that clears the setuid bit and the file's capabilities.
func (r *restorer) describe(dir int, name string, e wire.Entry) error {
	if path.IsAbs(e.Path) {
		e.Attributes = withoutOverlayAttributes(e.Attributes)
	}
	user, group := r.owner, r.owner
	if e.Owner != nil && r.Changes != nil {
		user, group = int(e.Owner.User), int(e.Owner.Group)
	}
	err := cmp.Or(unix.Fchownat(dir, name, user, group, unix.AT_SYMLINK_NOFOLLOW), restoreAttributes(pathAt(dir, name), e.Attributes))
	if err == nil && e.Mode&wire.TypeMask != wire.TypeLink {
		err = unix.Fchmodat(dir, name, e.Mode&^wire.TypeMask, 0)
	}
	modified := unix.NsecToTimespec(e.Modified)
	return cmp.Or(err, unix.UtimesNanoAt(dir, name, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW))
}
