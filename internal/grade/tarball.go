package grade

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/job"
)

func isTarball(name string) bool {
	return slices.Contains([]string{".tar", ".tgz"}, extension(name)) || strings.HasSuffix(strings.ToLower(name), ".tar.gz")
}

// unpackTarball is unpack for a tar archive. Its entries can only be read in order, so they are copied: to memory up to
// the size of a submission, and past that to a temporary file that lasts until the program ends.
func unpackTarball(name string, archive io.Reader, limit job.Size, links bool) (_ fileTree, err error) {
	if extension(name) != ".tar" {
		if archive, err = gzip.NewReader(archive); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	t, left, copies := fileTree{}, int64(limit), spool.New("", int(job.MaxInput))
	var linked []string
	for reader, count := tar.NewReader(archive), 1; ; count++ {
		entry, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		inner, content := path.Clean(strings.ToValidUTF8(entry.Name, "_")), io.Reader(reader)
		shown := name + "/" + inner
		// Ignored entries count too, since they must be read to be passed.
		switch left -= entry.Size; {
		case !fs.ValidPath(inner):
			return nil, fmt.Errorf("%s is refused: its entry %.200q leads out of its folder", name, entry.Name)
		case left < 0 || count > maxEntries:
			return nil, fmt.Errorf("%s is refused: it unpacks past the limit of %v in %d files", name, limit, maxEntries)
		case entry.Typeflag == tar.TypeDir || entry.Typeflag == tar.TypeXGlobalHeader || slices.ContainsFunc(strings.Split(inner, "/"), isIgnored):
			continue
		case entry.Typeflag == tar.TypeSymlink:
			content, linked = strings.NewReader(entry.Linkname), append(linked, inner)
		case entry.Typeflag == tar.TypeLink && t.has(path.Clean(entry.Linkname)):
			t[inner] = t[path.Clean(entry.Linkname)]
			continue
		case entry.Typeflag != tar.TypeReg:
			t[inner] = unreadable(shown, errors.New("it is not a regular file"))
			continue
		}
		section, _, err := copies.Add(content)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", shown, err)
		}
		t[inner] = file{shown, section.Size(), func() (io.ReadCloser, error) { return section.Open(context.Background()) }}
	}
	t.resolve(linked, links)
	return t.unwrapped(), nil
}
