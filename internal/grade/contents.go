package grade

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/job"
)

// maxArchiveDepth is how many archives inside each other a submission may have.
const maxArchiveDepth = 4

// read returns a submission's files, with its archives opened and its notebooks converted. Its flags say what was done.
func (s Submission) read(l Languages) (files map[string]string, flags []string, err error) {
	if s.skipErr != nil {
		return nil, nil, s.skipErr
	}
	t, err := l.openArchives(s.files)
	if err != nil {
		return nil, nil, err
	} else if len(t) == 0 {
		return nil, nil, errors.New("it holds no files")
	}
	if closed := slices.DeleteFunc(t.paths(), func(name string) bool { return !isArchive(name) }); len(closed) > 0 {
		flags = append(flags, listSome(closed)+" was not opened, since there is code beside it")
	}
	if files, err = l.read(withoutBuildOutput(t)); err != nil {
		return nil, flags, err
	}
	err = l.convertNotebooks(files)
	if unread := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool { return !isNotebook(name) }); err == nil && len(unread) > 0 {
		flags = append(flags, listSome(unread)+" was not run, since there is code beside it")
	}
	return files, flags, err
}

func (l Languages) isCode(name string) bool { return l.runtimeOf(name) != "" || isNotebook(name) }

// openArchives replaces a tree's archives by their contents, until it has code. An archive beside code may be its data,
// or an older copy.
func (l Languages) openArchives(t fileTree) (fileTree, error) {
	left := job.MaxInput
	for depth := 0; !slices.ContainsFunc(t.paths(), l.isCode); depth++ {
		archives := slices.DeleteFunc(t.paths(), func(name string) bool { return !isArchive(name) })
		if len(archives) == 0 {
			break
		} else if depth == maxArchiveDepth {
			return nil, fmt.Errorf("it has more than %d archives inside each other", maxArchiveDepth)
		}
		t = maps.Clone(t)
		for _, name := range archives {
			packed, err := t[name].read(job.MaxInput)
			if err != nil {
				return nil, err
			}
			inside, err := unpack(t[name].name, strings.NewReader(packed), int64(len(packed)), left, false)
			if delete(t, name); err != nil {
				return nil, err
			}
			// Several archives each get a folder, so that none replaces another's files.
			folder := path.Dir(name)
			if len(archives) > 1 {
				folder = name
			}
			for inner, f := range inside {
				t[path.Join(folder, inner)], left = f, left-job.Size(f.size)
			}
			if len(t) > job.MaxFiles {
				return nil, fmt.Errorf("its archives hold more than %d files", job.MaxFiles)
			}
		}
	}
	return t, nil
}

// buildFolders has, by the extension of a build tool's file, the folders beside it that the tool fills.
var buildFolders = map[string][]string{".csproj": {"bin", "obj"}, ".toml": {"target"}, ".xml": {"target"}, ".gradle": {"build"}, ".kts": {"build"}}

// withoutBuildOutput leaves out what was built on the student's own machine, such as a virtual environment of any name.
func withoutBuildOutput(t fileTree) fileTree {
	var built []string
	for name := range t {
		if base := path.Base(name); base == "pyvenv.cfg" {
			built = append(built, path.Dir(name))
		} else if isProjectFile(base) {
			for _, folder := range buildFolders[extension(base)] {
				built = append(built, path.Join(path.Dir(name), folder))
			}
		}
	}
	t = maps.Clone(t)
	maps.DeleteFunc(t, func(name string, _ file) bool {
		return slices.ContainsFunc(built, func(folder string) bool { return within(name, folder) })
	})
	return t
}

// isProjectFile reports whether a path is that of a build tool's file, at the top of a tree.
func isProjectFile(name string) bool {
	return slices.Contains([]string{"go.mod", "Cargo.toml", "pom.xml", "build.gradle", "build.gradle.kts"}, name) ||
		extension(name) == ".csproj" && !strings.Contains(name, "/")
}
