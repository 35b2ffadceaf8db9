package microvm

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// pinnedFile is a file that must have a SHA-256 hash.
type pinnedFile struct {
	path, sha256 string
	// what names it in an error.
	what string

	hashing sync.Mutex
	// matched is the file's version when it last had the hash.
	matched atomic.Pointer[fileVersion]
}

// fileVersion changes with every write, and no user can set it back.
type fileVersion struct {
	device, inode uint64
	size          int64
	changed       unix.Timespec
}

func versionOf(path string) (fileVersion, error) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	return fileVersion{stat.Dev, stat.Ino, stat.Size, stat.Ctim}, err
}

func hashFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return hex.EncodeToString(sum.Sum(nil)), err
}

// check hashes the file, unless it has not changed since it last matched.
func (f *pinnedFile) check() error {
	f.hashing.Lock()
	defer f.hashing.Unlock()
	if f.checkUnchanged() == nil {
		return nil
	}
	version, _ := versionOf(f.path) // Hashing reports what matters.
	sum, err := hashFile(f.path)
	if err != nil {
		return fmt.Errorf("read %s: %w; %s", f.what, err, rebuildHint)
	} else if sum != f.sha256 {
		return fmt.Errorf("%s has the SHA-256 %s, and is pinned to %s; %s", f.what, sum, f.sha256, rebuildHint)
	}
	f.matched.Store(&version)
	return nil
}

// checkUnchanged is the part of check that takes no time.
func (f *pinnedFile) checkUnchanged() error {
	if version, err := versionOf(f.path); err != nil || f.matched.Load() == nil || *f.matched.Load() != version {
		return fmt.Errorf("%s has changed since its SHA-256 was checked", f.what)
	}
	return nil
}

// newSharedFile makes a file that a container's user can write, whoever that is. Only its folder keeps others out.
func newSharedFile(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, draftPrefix)
	if err != nil {
		return nil, err
	}
	return file, file.Chmod(0o666)
}

const draftPrefix = "draft-"

// writePinned has fill write a new file in dir, and pins it as it then is. Without a name, it is named by its hash.
func writePinned(dir, what, name string, fill func(*os.File) error) (*pinnedFile, error) {
	draft, err := newSharedFile(dir)
	if err != nil {
		return nil, err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	if err := fill(draft); err != nil {
		return nil, fmt.Errorf("make %s: %w", what, err)
	} else if err := errors.Join(draft.Chmod(0o444), draft.Sync()); err != nil {
		return nil, err
	}
	sum, err := hashFile(draft.Name())
	if err != nil {
		return nil, err
	}
	f := &pinnedFile{path: filepath.Join(dir, cmp.Or(name, sum)), sha256: sum, what: what}
	return f, os.Rename(draft.Name(), f.path)
}
