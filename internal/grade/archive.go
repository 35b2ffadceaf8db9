package grade

import (
	"archive/zip"
	"compress/gzip"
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
	return slices.Contains([]string{".zip", ".kpp", ".tar", ".tgz"}, extension(name)) || strings.HasSuffix(strings.ToLower(name), ".tar.gz")
}

func isForeignArchive(name string) bool {
	return slices.Contains([]string{".rar", ".7z", ".gz", ".bz2", ".xz"}, extension(name))
}

// unpack lists an archive, without its one enclosing folder if it has one. Its first bytes tell its format, because
// browsers, course systems and students change the names of archives. name is for messages.
func unpack(name string, archive io.ReaderAt, size int64, limit job.Size, links bool) (fileTree, error) {
	const tarMagic, tarMagicOffset = "ustar", 257
	start := make([]byte, tarMagicOffset+len(tarMagic))
	_, _ = archive.ReadAt(start, 0) // The format's own reader reports a fault.
	whole := io.NewSectionReader(archive, 0, size)
	switch start := string(start); {
	case strings.HasPrefix(start, "PK\x03\x04"):
	case strings.HasPrefix(start, "\x1f\x8b"):
		plain, err := gzip.NewReader(whole)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		return unpackTar(name, plain, limit, links)
	case strings.HasSuffix(start, tarMagic) || extension(name) == ".tar": // The oldest tar format has no mark.
		return unpackTar(name, whole, limit, links)
	}
	return unpackZip(name, whole, limit, links)
}

// entryPath returns the clean path of an archive's entry, or an error if that is outside the archive.
func entryPath(archive, entry string, isFolder bool) (string, error) {
	inner := path.Clean(entry)
	if isTop := inner == "." || inner == "/"; isTop && !isFolder || !isTop && !fs.ValidPath(inner) {
		return "", fmt.Errorf("%s is refused: its entry %.200q leads out of its folder", archive, entry)
	}
	return inner, nil
}

func tooLarge(archive string, limit job.Size) error {
	return fmt.Errorf("%s is refused: it unpacks past the limit of %v in %d files", archive, limit, maxEntries)
}

// unpackZip reads no entry until it is opened.
func unpackZip(name string, archive *io.SectionReader, limit job.Size, links bool) (fileTree, error) {
	reader, err := zip.NewReader(archive, archive.Size())
	if errors.Is(err, zip.ErrFormat) {
		return nil, fmt.Errorf("%s is not a zip or a tar archive, or is incomplete", name)
	} else if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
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
		inner, err := entryPath(name, inner, folder)
		_, repeated := t[inner]
		switch shown := name + "/" + inner; {
		case err != nil:
			return nil, err
		case entry.UncompressedSize64 > left || len(reader.File) > maxEntries:
			return nil, tooLarge(name, limit)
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
