package boxfs

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/glob"
	"github.com/sandtrail/sandtrail/internal/lib/tartree"
	"github.com/sandtrail/sandtrail/internal/lib/wscall"
)

// Serve answers a request whose Op concerns files. It returns an error if the answer is incomplete.
func (f *FS) Serve(r wscall.Request, stream io.ReadWriter) error {
	var (
		reply wscall.Reply
		// content writes what follows the reply.
		content func() error
	)
	if r.Op == wscall.PollWatcher || r.Op == wscall.CloseWatcher {
		return wscall.Send(stream, f.watchers.serve(r))
	}
	creating := r.Uploads() || r.Op == wscall.MakeFolder
	at, err := f.resolve(r.Path, r.Op != wscall.Stat && r.Op != wscall.Move && r.Op != wscall.Remove)
	if err != nil {
		return wscall.Send(stream, wscall.Reply{Error: explain(r.Path, creating, err)})
	}
	switch r.Op {
	case wscall.Stat:
		reply.Entries = make([]wscall.Entry, 1)
		reply.Entries[0], err = f.describe(at, r.Path)
	case wscall.List:
		reply, err = f.list(at, r)
	case wscall.Find:
		reply, err = f.find(r.Limit)
	case wscall.Read:
		var file *os.File
		var info fs.FileInfo
		if file, info, err = openFile(at, os.O_RDONLY); err == nil {
			defer file.Close()
			reply.Size, content = info.Size(), func() error { return sendRange(stream, file, info.Size(), r) }
		}
	case wscall.Write:
		if err = f.write(at, fs.FileMode(r.Mode), stream); err == nil && r.Metadata != nil {
			err = replaceMetadata(at, r.Metadata)
		}
	case wscall.MakeFolder, wscall.Unpack, wscall.Pack, wscall.Watch, wscall.OpenWatcher:
		var dir *os.Root
		if dir, err = f.openFolder(at, creating); err == nil {
			defer dir.Close()
			content, err = f.serveFolder(r, dir, stream, &reply)
		}
	case wscall.Move:
		err = f.move(at, r.To)
	case wscall.Remove:
		err = remove(at, r.Recursive)
	default:
		err = fmt.Errorf("there is no call %.20q", r.Op)
	}
	if err != nil {
		return wscall.Send(stream, wscall.Reply{Error: explain(r.Path, creating, err)})
	} else if err := wscall.Send(stream, reply); err != nil || content == nil {
		return err
	}
	return content()
}

func (f *FS) openFolder(at Place, create bool) (*os.Root, error) {
	if create {
		if err := f.MakeFolder(at); err != nil {
			return nil, err
		}
	}
	if info, err := at.Stat(at.Path); err == nil && !info.IsDir() {
		return nil, unix.ENOTDIR
	}
	return at.OpenRoot(at.Path)
}

func (f *FS) serveFolder(r wscall.Request, dir *os.Root, stream io.ReadWriter, reply *wscall.Reply) (content func() error, err error) {
	switch r.Op {
	case wscall.Unpack:
		return nil, f.unpacker(dir).Unpack(stream)
	case wscall.Pack:
		return func() error { return tartree.Pack(stream, dir, matching(r.Globs)) }, nil
	case wscall.Watch:
		return f.watch(dir, r, stream)
	case wscall.OpenWatcher:
		reply.Watcher, err = f.openWatcher(dir, r)
		return nil, err
	default:
		return nil, nil
	}
}

func matching(globs []string) func(string, fs.FileMode) tartree.Choice {
	return func(name string, kind fs.FileMode) tartree.Choice {
		switch {
		case globs == nil, slices.ContainsFunc(globs, func(pattern string) bool { return glob.MatchFile(pattern, name) }):
			return tartree.Take
		case kind.IsDir() && slices.ContainsFunc(globs, func(pattern string) bool { return glob.MayMatchUnder(pattern, name) }):
			return tartree.Search
		}
		return tartree.Leave
	}
}

func sendRange(to io.Writer, file *os.File, size int64, r wscall.Request) error {
	length := max(size-r.Offset, 0)
	if r.Length > 0 {
		length = min(length, r.Length)
	}
	sent, err := io.CopyBuffer(struct{ io.Writer }{to}, io.NewSectionReader(file, r.Offset, length), make([]byte, min(length+1, copySize)))
	if err == nil && sent < length {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (f *FS) move(from Place, name string) error {
	if _, err := from.Lstat(from.Path); err != nil {
		return err
	}
	to, err := f.resolve(name, false)
	switch {
	case err != nil:
	case from.Root != to.Root:
		err = fmt.Errorf("nothing can be moved between %s and %s", wire.Sandbox, wire.Temporary)
	default:
		if err = f.MakeParent(to); err == nil {
			err = from.Rename(from.Path, to.Path)
		}
	}
	if errors.Is(err, unix.EEXIST) {
		return wscall.Errorf(wscall.BadPath, "%s is a folder that exists already; give the whole new path", name)
	} else if err != nil {
		return explain(name, true, err)
	}
	return nil
}

func remove(at Place, recursive bool) error {
	if at.Path == "." {
		return wscall.Errorf(wscall.BadPath, "%s itself cannot be removed", at.Name())
	} else if _, err := at.Lstat(at.Path); err != nil || !recursive {
		return cmp.Or(err, at.Remove(at.Path))
	}
	return at.RemoveAll(at.Path)
}
