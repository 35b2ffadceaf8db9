package boxfs

import (
	"errors"
	"io"
	"io/fs"
	"path"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/tartree"
)

// Mirror gives a job's private folder a link to each entry of the sandbox that it lacks.
func (f *FS) Mirror(private string) error {
	dir, err := f.openFolder(f.At(private), true)
	if err != nil {
		return err
	}
	defer dir.Close()
	entries, err := fs.ReadDir(f.Sandbox.FS(), ".")
	for _, entry := range entries {
		if err := dir.Symlink(path.Join(wire.Sandbox, entry.Name()), entry.Name()); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return err
}

// CopyBack copies to the sandbox what a program has added to its private folder, or put in place of a link there.
// ours has the names that the job was given.
func (f *FS) CopyBack(private string, ours map[string]bool) error {
	at := f.At(private)
	dir, err := at.OpenRoot(at.Path)
	if err != nil {
		return nil //nolint:nilerr // The program has removed it.
	}
	defer dir.Close()
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() {
		writer.CloseWithError(tartree.Pack(writer, dir, func(name string, _ fs.FileMode) tartree.Choice {
			if target, _ := dir.Readlink(name); ours[name] || target == path.Join(wire.Sandbox, name) {
				return tartree.Leave
			}
			return tartree.Take
		}))
	}()
	return f.unpacker(f.Sandbox).Unpack(reader)
}
