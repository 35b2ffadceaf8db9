// Package grade reads problems and submissions from folders, archives and JSON Lines, turns them into graded jobs, and
// collects the results as a gradebook.
package grade

import (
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

	"github.com/sandtrail/sandtrail/job"
)

// The most that one folder or archive may hold.
const (
	maxEntries      = 100_000
	maxUnpackedSize = 2 * job.GiB
	maxLinkDepth    = 6
)

// ignoredNames lists the files and folders that editors, file managers and tools leave behind.
var ignoredNames = []string{
	"__MACOSX", ".DS_Store", "Thumbs.db", "desktop.ini", ".git", ".idea", ".vscode", "__pycache__", ".pytest_cache", "node_modules", ".venv", "venv",
	".ipynb_checkpoints", ".vs", ".gradle", "CMakeFiles",
}

var errLink = errors.New("it is a symbolic link, which is followed only within a problem")

// file is opened only when it is needed. Its name is the path to show in messages.
type file struct {
	name string
	size int64
	open func() (io.ReadCloser, error)
}

// fileTree maps slash-separated relative paths to files.
type fileTree map[string]file

func (f file) read(limit job.Size) (string, error) {
	if f.size > int64(limit) {
		return "", fmt.Errorf("%s is larger than the limit of %v", f.name, limit)
	}
	in, err := f.open()
	if err != nil {
		return "", fmt.Errorf("%s: %w", f.name, withoutPath(err))
	}
	defer in.Close()
	var content strings.Builder
	content.Grow(int(f.size))
	if _, err := io.Copy(&content, io.LimitReader(in, f.size+1)); err != nil {
		return "", fmt.Errorf("%s: %w", f.name, withoutPath(err))
	}
	return content.String(), nil
}

// withoutPath strips the path from a file system error, for messages that already name the file.
func withoutPath(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return err
}

func unreadable(name string, err error) file {
	return file{name: name, open: func() (io.ReadCloser, error) { return nil, err }}
}

func isIgnored(name string) bool {
	return slices.Contains(ignoredNames, name) || strings.HasPrefix(name, "._") || strings.HasPrefix(name, "cmake-build-")
}

// openTree lists a folder, an archive or a single file. If links is true, it follows the symbolic links that stay
// inside the tree.
func openTree(name string, links bool) (t fileTree, single bool, err error) {
	info, err := os.Stat(name)
	switch {
	case err != nil:
		return nil, false, fmt.Errorf("%s: %w", name, withoutPath(err))
	case info.IsDir():
		t = fileTree{}
		return t, false, t.addFolder(name, ".", links, 0)
	case !info.Mode().IsRegular():
		return nil, false, fmt.Errorf("%s is not a regular file or a folder", name)
	case isArchive(name):
		archive, err := os.Open(name) // Its entries are read until the program ends.
		if err != nil {
			return nil, false, err
		}
		t, err = unpack(name, archive, info.Size(), maxUnpackedSize, links)
		return t, false, err
	}
	return fileTree{filepath.Base(name): {name, info.Size(), func() (io.ReadCloser, error) { return os.Open(name) }}}, true, nil
}

func (t fileTree) addFolder(top, dir string, links bool, followed int) error {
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
		case len(t) >= maxEntries || followed > maxLinkDepth:
			return fmt.Errorf("%s has more than %d files, or links that go round in a circle", top, maxEntries)
		case isIgnored(entry.Name()):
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

func (t fileTree) paths() []string { return slices.Sorted(maps.Keys(t)) }

func (t fileTree) has(name string) bool { return t[name].open != nil }

// under returns what is in a folder.
func (t fileTree) under(dir string) fileTree {
	inside := fileTree{}
	for name, f := range t {
		if rest, ok := strings.CutPrefix(name, dir+"/"); ok {
			inside[rest] = f
		}
	}
	return inside
}

// children returns a tree for each top-level folder or file. Hidden entries are left out.
func (t fileTree) children() map[string]fileTree {
	all := map[string]fileTree{}
	for name, f := range t {
		top, rest, nested := strings.Cut(name, "/")
		if strings.HasPrefix(top, ".") {
			continue
		} else if all[top] == nil {
			all[top] = fileTree{}
		}
		if !nested {
			rest = top
		}
		all[top][rest] = f
	}
	return all
}

// unwrapped strips the top-level folder if it is the only entry.
func (t fileTree) unwrapped() fileTree {
	children := t.children()
	for name, inside := range children {
		if len(children) == 1 && !t.has(name) {
			return inside
		}
	}
	return t
}

// contents reads every file, within the limits of a job.
func (t fileTree) contents() (map[string]string, error) {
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
