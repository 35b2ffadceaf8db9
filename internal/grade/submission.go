package grade

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/job"
)

// Submission is one person's files.
type Submission struct {
	// Name is its path, which may lead into an archive.
	Name string
	// label is the folder of a package's submissions in which it lies.
	label string
	files tree
	fault error
}

// Collect finds the submissions at some paths. An archive, or a folder that is the only path, holds many
// unless it looks like one program. Files that users name are taken to belong to one.
func (l Languages) Collect(paths []string, users map[string]string) ([]Submission, error) {
	var all []Submission
	for _, name := range paths {
		if _, err := os.Lstat(name); errors.Is(err, fs.ErrNotExist) {
			return nil, errors.New(name + ": there is no such file or folder")
		} else if isClutter(filepath.Base(name)) {
			continue
		}
		t, single, err := openTree(name, false)
		if name = filepath.Clean(name); err != nil && len(paths) == 1 {
			return nil, err
		} else if err != nil || single || !isArchive(name) && len(paths) > 1 || l.oneProgram(t, users) {
			all = append(all, Submission{Name: name, files: t, fault: err})
		} else {
			all = append(all, split(name, t, "")...)
		}
	}
	return all, nil
}

// split takes each file or folder at the top for a submission.
func split(name string, t tree, label string) (all []Submission) {
	children := t.children()
	for _, child := range slices.Sorted(maps.Keys(children)) {
		all = append(all, Submission{Name: path.Join(name, child), label: label, files: children[child]})
	}
	return all
}

// oneProgram tells a person's files from a class's. In doubt it says no, since a row too many is seen and a
// missing one is not.
func (l Languages) oneProgram(t tree, users map[string]string) bool {
	const mostSources = 50
	names := t.paths()
	runtime, sources, err := l.sources(names)
	top := slices.DeleteFunc(slices.Clone(sources), func(name string) bool { return strings.Contains(name, "/") })
	switch {
	case len(t.children()) == 0 || len(top) == 0 && len(t.under("src")) > 0:
		return true
	case err != nil || len(top) == 0 || len(sources) > mostSources || slices.ContainsFunc(names, isArchive):
		return false
	case slices.ContainsFunc(top, func(name string) bool { return used(name, users) }):
		return true
	case len(sources) == 1:
		return len(t) == 1 || namedMain(top[0]) || slices.ContainsFunc(names, isHeader)
	}
	files, err := l.read(t)
	mains, loose := 0, 0
	for _, name := range sources {
		if hasMain.MatchString(files[name]) {
			mains++
		}
		if !used(name, files) {
			loose++
		}
	}
	if len(l.Runtimes[runtime].Compile) > 0 {
		return err == nil && mains <= 1 && (loose <= 1 || slices.ContainsFunc(top, namedMain))
	}
	return err == nil && loose <= 1
}

// read returns a submission's files. One that is only an archive, as course systems keep uploads, is unpacked.
func (s Submission) read(l Languages) (map[string]string, error) {
	t := s.files
	if s.fault != nil {
		return nil, s.fault
	}
	if names := t.paths(); len(names) == 1 && isArchive(names[0]) {
		packed, err := t[names[0]].read(job.MaxInput)
		if err == nil {
			t, err = unpack(t[names[0]].name, strings.NewReader(packed), int64(len(packed)), job.MaxInput, false)
		}
		if err != nil {
			return nil, err
		}
	}
	if len(t) == 0 {
		return nil, errors.New("it holds no files")
	}
	return l.read(t)
}
