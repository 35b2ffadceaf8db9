package tartree

import (
	"archive/tar"
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"
)

// ErrBadArchive marks the errors that are the archive's fault.
var ErrBadArchive = errors.New("the archive cannot be used")

// StagingPrefix starts the name that a file has until it is whole, if it is to replace another.
const StagingPrefix = ".sandtrail-upload-"

// EntryError is the failure to write one entry of an archive.
type EntryError struct {
	Name string
	Err  error
}

func (e *EntryError) Error() string { return fmt.Sprintf("unpack %.200q: %v", e.Name, e.Err) }
func (e *EntryError) Unwrap() error { return e.Err }

// Unpacker writes archives into a tree. An entry replaces whatever has its name, except a folder that is not empty.
type Unpacker struct {
	Root *os.Root
	// Keep, if set, is asked about each header. Names are clean, and inside the root.
	Keep func(*tar.Header) bool
	// Created, if set, is called for all that is made.
	Created func(name string) error
}

// Unpack stops at the first error. The entries before it stay, and the one that failed has replaced no file.
func (u Unpacker) Unpack(from io.Reader) error {
	folders := map[string]*tar.Header{}
	for in := tar.NewReader(bufio.NewReaderSize(from, 256<<10)); ; {
		header, err := in.Next()
		if err == io.EOF { //nolint:errorlint // Only the bare value is the end.
			break
		}
		if errors.Is(err, tar.ErrHeader) || errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("%w: it must be a whole tar archive, and not compressed", ErrBadArchive)
		} else if err != nil {
			return err
		}
		if header.Name = path.Clean(header.Name); header.Typeflag != tar.TypeXGlobalHeader && !filepath.IsLocal(header.Name) {
			return fmt.Errorf("%w: %.200q leads out of its folder", ErrBadArchive, header.Name)
		}
		if u.Keep != nil && !u.Keep(header) || header.Typeflag == tar.TypeXGlobalHeader || header.Name == "." {
			continue
		}
		if err := u.entry(header, in); errors.Is(err, ErrBadArchive) {
			return err
		} else if err != nil {
			return &EntryError{header.Name, err}
		} else if header.Typeflag == tar.TypeDir {
			folders[header.Name] = header
		}
	}
	// Filling a folder changes its time, and its mode may forbid it.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(folders))) {
		if !u.isFolder(name) {
			continue // A later entry has replaced it.
		} else if err := u.describe(name, folders[name]); err != nil {
			return &EntryError{name, err}
		}
	}
	return nil
}

func (u Unpacker) isFolder(name string) bool {
	info, err := u.Root.Lstat(name)
	return err == nil && info.IsDir()
}

func (u Unpacker) entry(header *tar.Header, content io.Reader) error {
	if header.Typeflag == tar.TypeLink {
		if _, err := u.Root.Lstat(header.Linkname); err != nil {
			return fmt.Errorf("%w: %.200q is a hard link to %.200q, which is not in its folder", ErrBadArchive, header.Name, header.Linkname)
		}
	}
	err := u.create(header.Name, header, content)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = u.MakeFolder(path.Dir(header.Name))
	case !errors.Is(err, fs.ErrExist):
		return err
	case header.Typeflag == tar.TypeDir && u.isFolder(header.Name):
		return nil
	case header.Typeflag == tar.TypeDir || u.isFolder(header.Name):
		err = u.Root.Remove(header.Name)
	default:
		return u.replace(header, content)
	}
	if err != nil {
		return err
	}
	return u.create(header.Name, header, content)
}

// replace leaves the old file in place until the new one is whole.
func (u Unpacker) replace(header *tar.Header, content io.Reader) error {
	staged := path.Join(path.Dir(header.Name), StagingPrefix+rand.Text())
	defer u.Root.Remove(staged) // A rename keeps both names if they are links to one file.
	if err := u.create(staged, header, content); err != nil {
		return err
	}
	return u.Root.Rename(staged, header.Name)
}

// create reads no content if the name is taken or its folder is missing.
func (u Unpacker) create(name string, header *tar.Header, content io.Reader) (err error) {
	switch header.Typeflag {
	case tar.TypeDir:
		err = u.Root.Mkdir(name, 0o700)
	case tar.TypeSymlink:
		err = u.Root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		err = u.Root.Link(header.Linkname, name)
	case tar.TypeReg, tar.TypeGNUSparse:
		err = u.file(name, header, content)
	default:
		err = fmt.Errorf("%w: %.200q is not a file, a folder or a link", ErrBadArchive, header.Name)
	}
	if err != nil {
		return err
	}
	return u.created(name)
}

func (u Unpacker) file(name string, header *tar.Header, content io.Reader) error {
	file, err := u.Root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if _, err = io.CopyN(file, content, header.Size); errors.Is(err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("%w: it ends inside %.200q", ErrBadArchive, header.Name)
	}
	if err = cmp.Or(err, file.Close()); err != nil {
		_ = u.Root.Remove(name)
		return err
	}
	return u.describe(name, header)
}

func (u Unpacker) describe(name string, header *tar.Header) error {
	return cmp.Or(u.Root.Chtimes(name, time.Time{}, header.ModTime), u.Root.Chmod(name, header.FileInfo().Mode().Perm()))
}

func (u Unpacker) created(name string) error {
	if u.Created == nil {
		return nil
	}
	return u.Created(name)
}

// MakeFolder makes a folder, and those above it, unless something has its name already.
func (u Unpacker) MakeFolder(name string) error {
	if name == "." {
		return nil
	}
	err := u.Root.Mkdir(name, 0o755)
	if errors.Is(err, fs.ErrNotExist) {
		if err = u.MakeFolder(path.Dir(name)); err == nil {
			err = u.Root.Mkdir(name, 0o755)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return u.created(name)
}
