package grade

import (
	"archive/zip"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/sandtrail/sandtrail/internal/grade/course"
	"github.com/sandtrail/sandtrail/job"
)

// maxMetadata bounds a download's receipts and metadata. Gradescope's has the results of every earlier attempt.
const maxMetadata = 256 * job.MiB

// splitDownload returns a submission for each student, or none if the folder or archive is not a course system's download.
func splitDownload(name string, t fileTree) ([]Submission, error) {
	dir, isClone := filepath.Dir(name), cloneOnDisk(filepath.Dir(name))
	if info, err := os.Stat(name); err == nil && !info.IsDir() {
		dir, isClone = name, cloneInZip(name)
	} else if base := filepath.Base(name); strings.HasPrefix(base, ".") {
		dir, isClone = name, cloneOnDisk(name)
	}
	// An archive's tree lacks its enclosing folder, which may be the only student's. The files' names still have it.
	whole := fileTree{}
	for _, f := range t {
		inner, err := filepath.Rel(dir, f.name)
		if err != nil {
			return nil, err
		}
		whole[filepath.ToSlash(inner)] = f
	}
	return recognise(dir, whole, isClone)
}

// splitLooseDownload is splitDownload for paths that are the entries of an unpacked download, as `download/*` gives them.
func splitLooseDownload(paths []string) ([]Submission, error) {
	t, dir := fileTree{}, ""
	for _, name := range paths {
		name = filepath.Clean(name)
		info, err := os.Stat(name)
		if dir != "" && dir != filepath.Dir(name) || err != nil || info.IsDir() && len(paths) == 1 {
			return nil, nil //nolint:nilerr // The caller reads each path again, and reports its fault.
		}
		dir = filepath.Dir(name)
		switch base := filepath.Base(name); {
		case isIgnored(base):
		case info.Mode().IsRegular():
			t[base] = file{name: name, size: info.Size(), open: func() (io.ReadCloser, error) { return os.Open(name) }}
		default:
			inside, _, err := openTree(name, false)
			if err != nil {
				inside = fileTree{base: unreadable(name, err)}
			}
			for inner, f := range inside {
				t[base+"/"+inner] = f
			}
		}
	}
	return recognise(dir, t, cloneOnDisk(dir))
}

func recognise(dir string, t fileTree, isClone func(string) bool) (all []Submission, _ error) {
	class, err := course.Download{Paths: t.paths(), IsClone: isClone, Read: func(name string) (string, error) {
		text, err := t[name].read(maxMetadata)
		return normaliseText(text), err
	}}.Recognise()
	for _, w := range class {
		s := Submission{Name: path.Join(dir, w.Name), files: fileTree{}, flags: w.Flags}
		for own, name := range w.Files {
			s.files[own] = t[name]
		}
		w.Files, w.Flags = nil, nil
		s.work = w
		all = append(all, s)
	}
	return all, err
}

func cloneOnDisk(dir string) func(string) bool {
	return func(folder string) bool {
		_, err := os.Lstat(filepath.Join(dir, folder, ".git"))
		return err == nil
	}
}

// cloneInZip lists the archive again, because a tree leaves out .git.
func cloneInZip(name string) func(string) bool {
	clones := sync.OnceValue(func() map[string]bool {
		archive, err := zip.OpenReader(name)
		if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
			return nil // It is an archive of another kind.
		}
		defer archive.Close()
		found := map[string]bool{}
		for _, entry := range archive.File {
			if folder, _, ok := strings.Cut(strings.ReplaceAll(entry.Name, `\`, "/")+"/", "/.git/"); ok {
				found[path.Clean(folder)] = true
			}
		}
		return found
	})
	return func(folder string) bool { return clones()[folder] }
}
