// Package grade turns problems and submissions, as people keep them, into graded jobs and a gradebook.
package grade

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/sandtrail/sandtrail/job"
)

// The most that one folder or archive may hold.
const (
	mostEntries  = 100_000
	mostUnpacked = 2 * job.GiB
	mostLinks    = 6
)

// clutter is what editors, file managers and tools leave about.
var clutter = []string{
	"__MACOSX", ".DS_Store", "Thumbs.db", "desktop.ini", ".git", ".idea", ".vscode", "__pycache__", ".pytest_cache", "node_modules", ".venv", "venv",
}

var errLink = errors.New("it is a symbolic link, which is followed only within a problem")

// file is read only when it is needed. Its name is how a person would find it.
type file struct {
	name string
	size int64
	open func() (io.ReadCloser, error)
}

// tree holds files by their paths, which are parted with slashes.
type tree map[string]file

func (f file) read(most job.Size) (string, error) {
	if f.size > int64(most) {
		return "", fmt.Errorf("%s is larger than the limit of %v", f.name, most)
	}
	in, err := f.open()
	if err != nil {
		return "", fmt.Errorf("%s: %w", f.name, cause(err))
	}
	defer in.Close()
	var content strings.Builder
	content.Grow(int(f.size))
	if _, err := io.Copy(&content, io.LimitReader(in, f.size+1)); err != nil {
		return "", fmt.Errorf("%s: %w", f.name, cause(err))
	}
	return content.String(), nil
}

// cause leaves out the path that an error of the file system repeats.
func cause(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return err
}

func unreadable(name string, err error) file {
	return file{name: name, open: func() (io.ReadCloser, error) { return nil, err }}
}

func isClutter(name string) bool {
	return slices.Contains(clutter, name) || strings.HasPrefix(name, "._")
}

func isArchive(name string) bool {
	return slices.Contains([]string{".zip", ".kpp"}, strings.ToLower(path.Ext(name)))
}

// openTree reads a folder or an archive, or makes a tree of one file. With links, it follows those that stay inside.
func openTree(name string, links bool) (t tree, single bool, err error) {
	info, err := os.Stat(name)
	switch {
	case err != nil:
		return nil, false, fmt.Errorf("%s: %w", name, cause(err))
	case info.IsDir():
		t = tree{}
		return t, false, t.addFolder(name, ".", links, 0)
	case !info.Mode().IsRegular():
		return nil, false, fmt.Errorf("%s is not a regular file or a folder", name)
	case isArchive(name):
		archive, err := os.Open(name) // Its entries are read until the program ends.
		if err != nil {
			return nil, false, err
		}
		t, err = unpack(name, archive, info.Size(), mostUnpacked, links)
		return t, false, err
	}
	return tree{filepath.Base(name): {name, info.Size(), func() (io.ReadCloser, error) { return os.Open(name) }}}, true, nil
}

func (t tree) addFolder(top, dir string, links bool, followed int) error {
	root, err := os.OpenRoot(top)
	if err != nil {
		return err
	}
	defer root.Close()
	entries, err := os.ReadDir(filepath.Join(top, dir))
	for _, entry := range entries {
		inner := path.Join(dir, entry.Name())
		name, linked := filepath.Join(top, inner), entry.Type()&fs.ModeSymlink != 0
		switch info, err := root.Stat(inner); {
		case len(t) >= mostEntries || followed > mostLinks:
			return fmt.Errorf("%s has more than %d files, or links that go round in a circle", top, mostEntries)
		case isClutter(entry.Name()):
		case linked && !links:
			t[inner] = unreadable(name, errLink)
		case err != nil:
			t[inner] = unreadable(name, err)
		case info.IsDir():
			deeper := followed
			if linked {
				deeper++
			}
			if err := t.addFolder(top, inner, links, deeper); err != nil {
				return err
			}
		case !info.Mode().IsRegular():
			t[inner] = unreadable(name, errors.New("it is not a regular file"))
		default:
			t[inner] = file{name, info.Size(), func() (io.ReadCloser, error) { return os.OpenInRoot(top, inner) }}
		}
	}
	return err
}

// unpack lists an archive, without its one enclosing folder if it has one. Nothing is written to disk.
func unpack(name string, archive io.ReaderAt, size int64, most job.Size, links bool) (tree, error) {
	reader, err := zip.NewReader(archive, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	t, left := tree{}, uint64(most)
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
		case entry.UncompressedSize64 > left || len(reader.File) > mostEntries:
			return nil, fmt.Errorf("%s is refused: it unpacks past the limit of %v in %d files", name, most, mostEntries)
		case folder || slices.ContainsFunc(strings.Split(inner, "/"), isClutter):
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
func (t tree) resolve(linked []string, follow bool) {
	targets := map[string]string{}
	for _, link := range linked {
		target, _ := t[link].read(4 * job.KiB)
		targets[link] = path.Join(path.Dir(link), target)
	}
	for _, link := range linked {
		target := link
		for hops := 0; targets[target] != "" && hops < mostLinks; hops++ {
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

func (t tree) paths() []string { return slices.Sorted(maps.Keys(t)) }

func (t tree) has(name string) bool { return t[name].open != nil }

// under returns what is in a folder.
func (t tree) under(dir string) tree {
	inside := tree{}
	for name, f := range t {
		if rest, ok := strings.CutPrefix(name, dir+"/"); ok {
			inside[rest] = f
		}
	}
	return inside
}

// children returns each folder at the top as a tree, and each file as a tree of one, but for hidden ones.
func (t tree) children() map[string]tree {
	all := map[string]tree{}
	for name, f := range t {
		top, rest, nested := strings.Cut(name, "/")
		if strings.HasPrefix(top, ".") {
			continue
		} else if all[top] == nil {
			all[top] = tree{}
		}
		if !nested {
			rest = top
		}
		all[top][rest] = f
	}
	return all
}

// unwrapped leaves out a folder that encloses everything.
func (t tree) unwrapped() tree {
	children := t.children()
	for name, inside := range children {
		if len(children) == 1 && !t.has(name) {
			return inside
		}
	}
	return t
}

// contents reads every file, within the limits of a job.
func (t tree) contents() (map[string]string, error) {
	files, left := map[string]string{}, int64(job.MaxInput)
	for _, name := range t.paths() {
		if left -= t[name].size; left < 0 || len(t) > job.MaxFiles {
			return nil, fmt.Errorf("with %s the files pass the limit of %v in %d files", t[name].name, job.MaxInput, job.MaxFiles)
		}
		content, err := t[name].read(job.MaxInput)
		if err != nil {
			return nil, err
		}
		files[strings.ToValidUTF8(name, "_")] = content
	}
	return files, nil
}
