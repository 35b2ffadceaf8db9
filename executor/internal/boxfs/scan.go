package boxfs

import (
	"cmp"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/tunnel"
)

const (
	// maxPath is the longest path that a snapshot holds, which is also the longest that a system call takes.
	maxPath = 4095
	// clockTick is more than the step of the clock that stamps files.
	clockTick = 20 * time.Millisecond
)

func entryOf(name string, stat *unix.Stat_t, now time.Time) wire.Entry {
	return wire.Entry{
		Path: name, Mode: stat.Mode, Size: stat.Size, Modified: stat.Mtim.Nano(), Changed: stat.Ctim.Nano(), Inode: int64(stat.Ino),
		Shared: stat.Nlink > 1, Recent: now.UnixNano()-stat.Ctim.Nano() < int64(clockTick),
	}
}

// walker visits a tree by descriptors, so that no link is followed.
type walker struct {
	*FS
	visit func(e wire.Entry, skipped error) error
	// attributes has the entries' extended attributes read.
	attributes bool
	buffer     [32 << 10]byte
}

// walk visits the sandbox and all in it, in order of name. What cannot be read comes with the reason.
func (f *FS) walk(attributes bool, visit func(e wire.Entry, skipped error) error) error {
	return (&walker{FS: f, visit: visit, attributes: attributes}).entry(unix.AT_FDCWD, f.Sandbox.Name(), ".")
}

func (w *walker) entry(parent int, name, full string) error {
	var stat unix.Stat_t
	err := unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	e := entryOf(full, &stat, time.Time{})
	if err == nil && w.attributes {
		var unreadable error
		if e.Attributes, unreadable = readAttributes(pathAt(parent, name), "user.", "security.capability"); unreadable != nil {
			_ = w.visit(e, unreadable) // The entry itself follows.
		}
	}
	if w.Changes != nil && (int(stat.Uid) != w.owner || int(stat.Gid) != w.owner) {
		e.Owner = &wire.Owner{User: stat.Uid, Group: stat.Gid}
	}
	switch {
	case err != nil:
	case len(full) > maxPath:
		e.Path, err = full[:200], errors.New("its path is too long")
	case e.Mode&wire.TypeMask == wire.TypeFolder:
		var dir int
		if dir, err = unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil {
			defer unix.Close(dir)
			return w.folder(dir, e)
		}
	case e.Mode&wire.TypeMask == wire.TypeLink:
		var size int
		size, err = unix.Readlinkat(parent, name, w.buffer[:])
		e.Link = string(w.buffer[:max(size, 0)])
	}
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return w.visit(e, err)
}

func (w *walker) folder(dir int, e wire.Entry) error {
	var names []string
	for {
		size, err := unix.Getdents(dir, w.buffer[:])
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		} else if size <= 0 {
			break
		}
		_, _, names = unix.ParseDirent(w.buffer[:size], -1, names)
	}
	if err := w.visit(e, nil); err != nil {
		return err
	}
	slices.Sort(names)
	prefix := strings.TrimPrefix(strings.TrimSuffix(e.Path, "/")+"/", "./")
	for _, name := range names {
		if err := w.entry(dir, name, prefix+name); err != nil {
			return err
		}
	}
	return nil
}

// ServeSnapshot is wire.ServiceScan, wire.ServiceFetch and wire.ServiceRestore. It returns an error if the answer is incomplete.
func (f *FS) ServeSnapshot(service wire.Service, stream io.ReadWriter) error {
	in, out := tunnel.NewReader(stream, wire.MaxData), tunnel.NewWriter(stream)
	switch service {
	case wire.ServiceScan:
		return out.Send(wire.DoneFrame(f.scan(out)))
	case wire.ServiceFetch:
		return cmp.Or(f.fetch(in, out), out.Flush())
	default:
		return out.Send(wire.DoneFrame(f.restore(in)))
	}
}

func (f *FS) scan(out *tunnel.Writer) error {
	// A write through a mapping moves the file's times only if the page was clean.
	if dir, err := f.Sandbox.Open("."); err == nil {
		_, _ = unix.Syncfs(int(dir.Fd())), dir.Close()
	}
	send := func(e wire.Entry, skipped error) error {
		if skipped != nil {
			out.Queue(wire.Encode(wire.KindSkipped, wire.Skipped{Path: e.Path, Reason: skipped.Error()}))
		} else {
			out.Queue(wire.Encode(wire.KindEntry, e))
		}
		return nil
	}
	if err := f.walk(true, send); err != nil || f.Changes == nil {
		return err
	}
	return f.walkChanges(send)
}

func (f *FS) fetch(in *tunnel.Reader, out *tunnel.Writer) error {
	buffer := make([]byte, wire.MaxData)
	for {
		frame, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		wanted, err := wire.Decode[wire.Entry](frame)
		if err != nil {
			return err
		}
		file, _, err := openFile(f.scanned(wanted.Path), os.O_RDONLY)
		if err != nil {
			out.Queue(wire.Encode(wire.KindSkipped, wire.Skipped{Path: wanted.Path, Reason: explain("it changed", false, err).Message}))
			continue
		}
		if err := cmp.Or(sendFile(out, file, wanted.Path, buffer), file.Close()); err != nil {
			return err
		}
	}
}

func sendFile(out *tunnel.Writer, file *os.File, name string, buffer []byte) error {
	var stat unix.Stat_t
	now := time.Now()
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		return err
	}
	out.Queue(wire.Encode(wire.KindEntry, entryOf(name, &stat, now)))
	defer out.Queue(wire.Encode(wire.KindDone, wire.Done{}))
	for start, end := int64(0), int64(0); end < stat.Size; {
		if start, end = nextData(file, end, &stat); start > 0 {
			out.Queue(wire.Encode(wire.KindSeek, wire.Seek{Offset: start}))
		}
		for start < end {
			n, err := file.ReadAt(buffer[:min(end-start, int64(len(buffer)))], start)
			if out.Queue(wire.Frame{Kind: wire.KindData, Payload: buffer[:n]}); errors.Is(err, io.EOF) {
				return nil // It has shrunk, so the next snapshot reads it again.
			} else if err != nil {
				return err
			}
			start += int64(n)
		}
	}
	return nil
}

// nextData returns the next part of a file that is not a hole.
func nextData(file *os.File, from int64, stat *unix.Stat_t) (start, end int64) {
	if stat.Size <= 4096 {
		return from, stat.Size
	}
	start, err := file.Seek(from, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		return stat.Size, stat.Size
	}
	end, holeErr := file.Seek(start, unix.SEEK_HOLE)
	if err != nil || holeErr != nil {
		return from, stat.Size // The file system does not tell.
	}
	return min(start, stat.Size), min(end, stat.Size)
}
