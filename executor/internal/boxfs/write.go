package boxfs

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/tartree"
)

const copySize = 240 << 10

// write stores an upload. If it fails, the file stays as it was. A mode of 0 keeps the file's own.
func (f *FS) write(at Place, mode fs.FileMode, content io.Reader) error {
	if err := f.MakeParent(at); err != nil {
		return err
	}
	file, err := at.OpenFile(at.Path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return overwrite(at, mode, content)
	} else if err != nil {
		return err
	}
	defer file.Close()
	if _, err = receive(file, content); err == nil {
		err = file.Chown(f.owner, f.owner)
	}
	// A watcher would see a change of mode even if it changed nothing.
	if info, statErr := file.Stat(); err == nil && (statErr != nil || info.Mode() != cmp.Or(mode, defaultMode(file))) {
		err = file.Chmod(cmp.Or(mode, defaultMode(file)))
	}
	if err != nil {
		_ = at.Remove(at.Path)
	}
	return err
}

func receive(file *os.File, content io.Reader) (int64, error) {
	return io.CopyBuffer(struct{ io.Writer }{file}, content, make([]byte, copySize))
}

func defaultMode(file *os.File) fs.FileMode {
	start := make([]byte, 4)
	if n, _ := file.ReadAt(start, 0); wire.IsProgram(start[:n]) {
		return 0o755
	}
	return 0o644
}

// overwrite keeps the file's inode, and so its mode, its other names and those who have it open. The upload is
// staged, and the room for it reserved, before the first byte changes.
func overwrite(at Place, mode fs.FileMode, content io.Reader) error {
	file, _, err := openFile(at, os.O_WRONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	name := tartree.StagingPrefix + rand.Text()
	staged, err := at.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer staged.Close()
	if err := at.Remove(name); err != nil {
		return err
	}
	size, err := receive(staged, content)
	if err != nil {
		return err
	} else if err := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size); errors.Is(err, unix.ENOSPC) {
		return err
	}
	if _, err = receive(file, io.NewSectionReader(staged, 0, size)); err == nil {
		err = file.Truncate(size)
	}
	if err == nil && mode != 0 {
		err = file.Chmod(mode)
	}
	return err
}
