package tartree

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"
)

// ErrBadArchive marks the errors that are the archive's fault.
var ErrBadArchive = errors.New("the archive cannot be used")

// Unpacker writes archives into a tree. An entry replaces whatever has its name, but for a folder.
type Unpacker struct {
	Root *os.Root
	// Keep, if set, is asked about each header. Names are clean, and inside the root.
	Keep func(*tar.Header) bool
	// Created, if set, is called for all that is made.
	Created func(name string) error
}

// Unpack stops at the first error. What it has written stays, but for a file that is incomplete.
func (u Unpacker) Unpack(from io.Reader) error {
	var folders []*tar.Header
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
		if err := u.entry(header, in); err != nil {
			return err
		} else if header.Typeflag == tar.TypeDir {
			folders = append(folders, header)
		}
	}
	// Filling a folder changes its time, and its mode may forbid it.
	for _, folder := range slices.Backward(folders) {
		if err := u.describe(folder); err != nil {
			return err
		}
	}
	return nil
}

func (u Unpacker) entry(header *tar.Header, content io.Reader) error {
	err := u.create(header, content)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if err := u.MakeFolder(path.Dir(header.Name)); err != nil {
			return err
		}
	case errors.Is(err, fs.ErrExist):
		if old, err := u.Root.Lstat(header.Name); err == nil && old.IsDir() && header.Typeflag == tar.TypeDir {
			return nil
		} else if err := u.Root.Remove(header.Name); err != nil {
			return err
		}
	default:
		return err
	}
	return u.create(header, content)
}

// create reads no content if the name is taken or its folder is missing.
func (u Unpacker) create(header *tar.Header, content io.Reader) (err error) {
	switch header.Typeflag {
	case tar.TypeDir:
		err = u.Root.Mkdir(header.Name, 0o700)
	case tar.TypeSymlink:
		err = u.Root.Symlink(header.Linkname, header.Name)
	case tar.TypeLink:
		err = u.Root.Link(header.Linkname, header.Name)
	case tar.TypeReg, tar.TypeGNUSparse:
		err = u.file(header, content)
	default:
		err = fmt.Errorf("%w: %.200q is not a file, a folder or a link", ErrBadArchive, header.Name)
	}
	if err != nil {
		return err
	}
	return u.created(header.Name)
}

func (u Unpacker) file(header *tar.Header, content io.Reader) error {
	file, err := u.Root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if _, err = io.CopyN(file, content, header.Size); errors.Is(err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("%w: it ends inside %.200q", ErrBadArchive, header.Name)
	}
	if err = cmp.Or(err, file.Close()); err != nil {
		_ = u.Root.Remove(header.Name)
		return err
	}
	return u.describe(header)
}

func (u Unpacker) describe(header *tar.Header) error {
	return cmp.Or(u.Root.Chtimes(header.Name, time.Time{}, header.ModTime), u.Root.Chmod(header.Name, header.FileInfo().Mode().Perm()))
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
