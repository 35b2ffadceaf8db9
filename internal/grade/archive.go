package grade

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/sandtrail/sandtrail/job"
)

func isArchive(name string) bool {
	return slices.Contains([]string{".zip", ".kpp"}, extension(name)) || isTarball(name)
}

func isForeignArchive(name string) bool {
	return slices.Contains([]string{".rar", ".7z", ".gz", ".bz2", ".xz"}, extension(name))
}

// unpack lists an archive, without its one enclosing folder if it has one. Nothing is written to disk.
func unpack(name string, archive io.ReaderAt, size int64, limit job.Size, links bool) (fileTree, error) {
	if isTarball(name) {
		return unpackTarball(name, io.NewSectionReader(archive, 0, size), limit, links)
	}
	reader, err := zip.NewReader(archive, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	t, left := fileTree{}, uint64(limit)
	var linked []string
	for _, entry := range reader.File {
		inner := strings.ReplaceAll(entry.Name, `\`, "/")
		if !utf8.ValidString(inner) {
			inner, _ = charmap.CodePage437.NewDecoder().String(inner) // What the zip format prescribes.
		}
		folder := strings.HasSuffix(inner, "/") || entry.Mode().IsDir()
		inner = path.Clean(inner)
		_, repeated := t[inner]
		switch shown := name + "/" + inner; {
		case !fs.ValidPath(inner):
			return nil, fmt.Errorf("%s is refused: its entry %.200q leads out of its folder", name, entry.Name)
		case entry.UncompressedSize64 > left || len(reader.File) > maxEntries:
			return nil, fmt.Errorf("%s is refused: it unpacks past the limit of %v in %d files", name, limit, maxEntries)
		case folder || slices.ContainsFunc(strings.Split(inner, "/"), isIgnored):
		case repeated:
			t[inner] = unreadable(shown, errors.New("the archive holds two files of this name"))
		case entry.Flags&1 != 0:
			t[inner] = unreadable(shown, errors.New("it is encrypted"))
		default:
			// The reader fails if an entry is longer than it says.
			t[inner], left = file{shown, int64(entry.UncompressedSize64), entry.Open}, left-entry.UncompressedSize64
			if entry.Mode()&fs.ModeSymlink != 0 {
				linked = append(linked, inner)
			}
		}
	}
	t.resolve(linked, links)
	return t.unwrapped(), nil
}

// resolve replaces an archive's links to files by those files.
func (t fileTree) resolve(linked []string, follow bool) {
	targets := map[string]string{}
	for _, link := range linked {
		target, _ := t[link].read(4 * job.KiB)
		targets[link] = path.Join(path.Dir(link), target)
	}
	for _, link := range linked {
		target := link
		for hops := 0; targets[target] != "" && hops < maxLinkDepth; hops++ {
			target = targets[target]
		}
		if found, ok := t[target]; !follow {
			t[link] = unreadable(t[link].name, errLink)
		} else if !ok || targets[target] != "" {
			t[link] = unreadable(t[link].name, errors.New("it is a link to no file of the archive"))
		} else {
			t[link] = file{t[link].name, found.size, found.open}
		}
	}
}
