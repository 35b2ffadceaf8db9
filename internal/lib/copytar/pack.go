// Package copytar carries the files of a Dockerfile's COPY as a tar archive: Pack reads the sources, and Run, inside a
// build's box, writes them to their destination.
package copytar

import (
	"archive/tar"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
)

// fileMark is the PAX record of an entry that a source named by itself. Such a one may get the destination's name.
const fileMark = "SANDTRAIL.file"

// Sources says what to copy.
type Sources struct {
	// Patterns are paths from the top of a file system, perhaps with wildcards. Of a folder, only the content is copied.
	Patterns []string
	// Parents keeps the folders that lead to each source, from the top or from a part /./ of its pattern.
	Parents bool
}

// Pack writes the sources as an archive. It leaves out each file and folder for which skip, if it is set, returns true,
// but still looks inside such a folder.
func Pack(to io.Writer, from fs.FS, sources Sources, skip func(name string) bool) error {
	p := packer{tar.NewWriter(to), from, skip}
	for _, pattern := range sources.Patterns {
		clean := cmp.Or(path.Clean("/" + pattern)[1:], ".")
		matches, err := fs.Glob(from, clean)
		if err != nil {
			return fmt.Errorf("%s: %w", pattern, err)
		} else if len(matches) == 0 && !strings.ContainsAny(pattern, "*?[") {
			return fmt.Errorf("%s does not exist", pattern)
		}
		for _, match := range matches {
			as := ""
			if sources.Parents {
				above, _, _ := strings.Cut(pattern, "/./")
				as = strings.TrimPrefix(match, path.Clean("/" + above)[1:]+"/")
			}
			if err := p.source(match, as, match == clean); err != nil {
				return err
			}
		}
	}
	return p.Close()
}

type packer struct {
	*tar.Writer
	from fs.FS
	skip func(name string) bool
}

func (p packer) skips(name string) bool { return p.skip != nil && p.skip(name) }

// source follows a link only if that is the source itself. as, if set, is the source's name in the archive.
func (p packer) source(name, as string, required bool) error {
	info, err := fs.Stat(p.from, name)
	switch {
	case err != nil:
		return err
	case !info.IsDir() && p.skips(name) && required:
		return fmt.Errorf("%s is left out by .dockerignore", name)
	case !info.IsDir() && p.skips(name):
		return nil
	case !info.IsDir():
		return p.entry(name, cmp.Or(as, path.Base(name)), info, as == "")
	}
	return fs.WalkDir(p.from, name, func(inner string, entry fs.DirEntry, err error) error {
		if err != nil || inner != name && p.skips(inner) {
			return err
		} else if info, err = entry.Info(); err != nil {
			return err
		}
		relative := strings.TrimPrefix(inner, name+"/")
		if inner == name {
			relative = "."
		}
		return p.entry(inner, path.Join(as, relative), info, false)
	})
}

func (p packer) entry(name, as string, info fs.FileInfo, named bool) (err error) {
	var link string
	if info.Mode()&fs.ModeSymlink != 0 {
		link, err = fs.ReadLink(p.from, name)
	} else if !info.IsDir() && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file, a folder or a link", name)
	}
	header, headerErr := tar.FileInfoHeader(info, link)
	if err = cmp.Or(err, headerErr); err != nil {
		return err
	}
	if header.Name, header.Uname, header.Gname = as, "", ""; named {
		header.PAXRecords = map[string]string{fileMark: "1"}
	}
	if err := p.WriteHeader(header); err != nil || !info.Mode().IsRegular() {
		return err
	}
	file, err := p.from.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(p, file)
	return err
}

// PackFile writes an archive of one file, as Pack does for a source that names one.
func PackFile(to io.Writer, name string, mode fs.FileMode, size int64, content io.Reader) error {
	out := tar.NewWriter(to)
	if err := out.WriteHeader(&tar.Header{Name: name, Mode: int64(mode), Size: size, PAXRecords: map[string]string{fileMark: "1"}}); err != nil {
		return err
	}
	_, err := io.Copy(out, content)
	return cmp.Or(err, out.Close())
}
