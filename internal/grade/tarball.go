package grade

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/job"
)

// unpackTar copies the entries, since they can only be read in order: to memory up to the size of a submission, and past
// that to a temporary file that lasts until the program ends.
func unpackTar(name string, archive io.Reader, limit job.Size, links bool) (fileTree, error) {
	t, left, copies := fileTree{}, int64(limit), spool.New("", int(job.MaxInput))
	var linked []string
	for reader, count := tar.NewReader(archive), 1; ; count++ {
		entry, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		inner, err := entryPath(name, strings.ToValidUTF8(entry.Name, "_"), entry.Typeflag == tar.TypeDir)
		shown, content, size := name+"/"+inner, io.Reader(reader), entry.Size
		original, isCopy := t[path.Clean(entry.Linkname)]
		if isCopy = isCopy && entry.Typeflag == tar.TypeLink; isCopy {
			size = original.size
		} else if entry.Typeflag == tar.TypeSymlink {
			size = int64(len(entry.Linkname))
		}
		// Ignored entries count too, since they must be read to be passed.
		switch left -= max(size, 0); {
		case err != nil:
			return nil, err
		case left < 0 || count > maxEntries:
			return nil, tooLarge(name, limit)
		case entry.Typeflag == tar.TypeDir || entry.Typeflag == tar.TypeXGlobalHeader || slices.ContainsFunc(strings.Split(inner, "/"), isIgnored):
			continue
		case entry.Typeflag == tar.TypeSymlink:
			content, linked = strings.NewReader(entry.Linkname), append(linked, inner)
		case isCopy:
			t[inner] = file{shown, original.size, original.open}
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
