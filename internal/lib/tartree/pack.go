// Package tartree copies trees of files to and from tar archives, with their modes, times, links and empty folders.
// Nothing outside the given root is ever read or written.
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
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Choice says what Pack does with an entry.
type Choice int

// The choices. A folder that is searched is in the archive only if something in it is.
const (
	Take Choice = iota
	Search
	Leave
)

// noteKey is the PAX record in which an archive names what was left out of it. Other readers pass over it.
const noteKey = "comment"

type packer struct {
	out    *tar.Writer
	choose func(name string, kind fs.FileMode) Choice
	// searched has the headers of the folders above the present one that have not been written.
	searched []*tar.Header
}

// Pack writes all that is in root. choose, which may be nil, is asked about each entry. What tar cannot hold, such as
// a socket, is named in a note.
func Pack(to io.Writer, root *os.Root, choose func(name string, kind fs.FileMode) Choice) error {
	buffered := bufio.NewWriterSize(to, 256<<10)
	p := &packer{out: tar.NewWriter(buffered), choose: choose}
	if err := p.folder(root, ""); err != nil {
		return err
	}
	return cmp.Or(p.out.Close(), buffered.Flush())
}

func (p *packer) folder(dir *os.Root, prefix string) error {
	entries, err := fs.ReadDir(dir.FS(), ".")
	if err != nil {
		return fmt.Errorf("read the folder %s: %w", cmp.Or(prefix, "."), err)
	}
	for _, entry := range entries {
		choice := Take
		if p.choose != nil {
			choice = p.choose(prefix+entry.Name(), entry.Type())
		}
		if choice == Leave {
			continue
		}
		// The tree may be in use, and what has just been removed is no longer a part of it.
		if err := p.entry(dir, prefix, entry.Name(), choice); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (p *packer) entry(dir *os.Root, prefix, name string, choice Choice) error {
	info, err := dir.Lstat(name)
	if err != nil {
		return err
	}
	header := &tar.Header{Name: prefix + name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatPAX}
	switch info.Mode().Type() {
	case 0:
		return p.file(dir, name, header)
	case fs.ModeSymlink:
		if header.Linkname, err = dir.Readlink(name); err != nil {
			return err
		}
		header.Typeflag, header.Linkname = tar.TypeSymlink, filepath.ToSlash(header.Linkname)
		return p.write(header)
	case fs.ModeDir:
		header.Typeflag, header.Name = tar.TypeDir, header.Name+"/"
		return p.subfolder(dir, name, header, choice)
	}
	note := strconv.Quote(header.Name) + ": it is not a file, a folder or a link"
	return p.out.WriteHeader(&tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{noteKey: notePrefix + note}})
}

const notePrefix = "left out "

func (p *packer) subfolder(dir *os.Root, name string, header *tar.Header, choice Choice) error {
	inner, err := dir.OpenRoot(name)
	if err != nil {
		return fmt.Errorf("open the folder %s: %w", header.Name, err)
	}
	defer inner.Close()
	if choice == Search {
		p.searched = append(p.searched, header)
		defer func() { p.searched = p.searched[:max(len(p.searched)-1, 0)] }()
	} else if err := p.write(header); err != nil {
		return err
	}
	return p.folder(inner, header.Name)
}

func (p *packer) file(dir *os.Root, name string, header *tar.Header) error {
	// It may have been swapped for a pipe, which would block.
	file, err := dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return fmt.Errorf("read %s: %w", header.Name, err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	header.Typeflag, header.Size = tar.TypeReg, info.Size()
	if err := p.write(header); err != nil {
		return err
	}
	if _, err = io.CopyN(p.out, file, header.Size); errors.Is(err, io.EOF) {
		return fmt.Errorf("%s shrank while it was read", header.Name)
	}
	return err
}

func (p *packer) write(header *tar.Header) error {
	for _, h := range append(p.searched, header) {
		if err := p.out.WriteHeader(h); err != nil {
			return err
		}
	}
	p.searched = nil
	return nil
}

// LeftOut returns what a header says was left out of its archive, if it is such a note.
func LeftOut(header *tar.Header) (what string, isNote bool) {
	what, isNote = strings.CutPrefix(header.PAXRecords[noteKey], notePrefix)
	return what, isNote && header.Typeflag == tar.TypeXGlobalHeader
}
