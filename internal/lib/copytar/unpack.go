package copytar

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
	"strconv"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/internal/lib/userid"
)

// Destination says where an archive's files go.
type Destination struct {
	// Path is absolute. If it ends in a slash it is a folder, and is made even for an empty archive.
	Path string
	// Owner, as NAME or ID with perhaps :GROUP, and Mode, in octal, replace the archive's if they are set.
	Owner, Mode string `json:",omitempty"`
	// Vacant refuses a Path that holds anything already.
	Vacant bool `json:",omitempty"`
}

type unpacker struct {
	Destination
	owner userid.Account
	mode  uint64
}

func (d Destination) unpack(from io.Reader) (err error) {
	u := unpacker{Destination: d}
	if d.Vacant && !isVacant(d.Path) {
		return fmt.Errorf("%s is in the image already, and a mount cannot cover it here; give the mount another target", d.Path)
	} else if u.mode, err = strconv.ParseUint(cmp.Or(d.Mode, "0"), 8, 12); err != nil {
		return fmt.Errorf("the mode %q is not in octal", d.Mode)
	} else if u.owner, err = userid.Lookup(cmp.Or(d.Owner, "0:0")); err != nil {
		return err
	}
	if strings.HasSuffix(d.Path, "/") {
		err = u.makeFolder(d.Path)
	}
	for in := tar.NewReader(bufio.NewReaderSize(from, 256<<10)); err == nil; {
		var header *tar.Header
		if header, err = in.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = u.entry(header, in)
		}
	}
	return err
}

func isFolder(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

func (u unpacker) makeFolder(name string) error {
	if name = path.Clean(name); isFolder(name) {
		return nil
	}
	return cmp.Or(u.makeFolder(path.Dir(name)), os.Mkdir(name, 0o755), os.Chown(name, u.owner.User, u.owner.Group))
}

// place returns where a name in the archive goes.
func (u unpacker) place(name string) string { return path.Join(u.Path, path.Clean("/"+name)) }

func (u unpacker) entry(header *tar.Header, content io.Reader) error {
	name := u.place(header.Name)
	if header.PAXRecords[fileMark] != "" && !isFolder(u.Path) {
		name = u.Path
	}
	// A folder that exists keeps its owner and its mode.
	if header.Typeflag == tar.TypeXGlobalHeader || header.Typeflag == tar.TypeDir && isFolder(name) {
		return nil
	} else if header.Typeflag == tar.TypeLink && u.place(header.Linkname) == name {
		return nil // GNU tar writes this for a file that it is given twice.
	} else if name == u.place(".") && isFolder(name) {
		return fmt.Errorf("the archive's entry %.200q would replace the folder %s", header.Name, name)
	} else if err := u.makeFolder(path.Dir(name)); err != nil {
		return err
	}
	_ = os.Remove(name) // Creating it reports what matters.
	if err := u.create(name, header, content); err != nil {
		return err
	}
	user, group, mode := header.Uid, header.Gid, header.FileInfo().Mode()
	if u.Owner != "" {
		user, group = u.owner.User, u.owner.Group
	}
	if u.Mode != "" {
		mode = (&tar.Header{Mode: int64(u.mode)}).FileInfo().Mode()
	}
	if err := os.Lchown(name, user, group); err != nil || header.Typeflag == tar.TypeSymlink || header.Typeflag == tar.TypeLink {
		return err
	} else if err := os.Chmod(name, mode); err != nil || header.ModTime.Unix() <= 0 { // Files of a repository have no time.
		return err
	}
	return os.Chtimes(name, time.Time{}, header.ModTime)
}

func (u unpacker) create(name string, header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeDir:
		return os.Mkdir(name, 0o700)
	case tar.TypeSymlink:
		return os.Symlink(header.Linkname, name)
	case tar.TypeLink:
		return os.Link(u.place(header.Linkname), name)
	case tar.TypeReg, tar.TypeGNUSparse:
		file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return cmp.Or(err, file.Close())
	default:
		return &fs.PathError{Op: "copy", Path: name, Err: errors.New("it is not a file, a folder or a link")}
	}
}
