package grade

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/internal/grade/course"
)

// Submission is one person's files.
type Submission struct {
	// Name is its path, which may lead into an archive.
	Name    string
	files   fileTree
	skipErr error
	// flags become those of its Row.
	flags []string
	// work is what a course system's download says of it.
	work course.Work
	// The rest is for a package's own submissions. language is one of the format's codes.
	expectation          expectation
	language, entryPoint string
}

// Collect finds the submissions at the given paths. An archive, or a folder that is the only path, is split into one
// submission for each entry, unless it looks like a single program. importers are a harness's files: if they import a
// top-level source, its folder is a single program.
func (l Languages) Collect(paths []string, importers map[string]string) ([]Submission, error) {
	return collect(paths, func(t fileTree) bool { return l.looksLikeOneProgram(t, importers) })
}

func collect(paths []string, isOneSubmission func(fileTree) bool) ([]Submission, error) {
	all, err := splitLooseDownload(paths)
	if err != nil || all != nil {
		return all, err
	}
	for _, name := range paths {
		if _, err := os.Lstat(name); errors.Is(err, fs.ErrNotExist) {
			return nil, errors.New(name + ": there is no such file or folder")
		} else if isIgnored(filepath.Base(name)) {
			continue
		}
		t, single, err := openTree(name, false)
		if name = filepath.Clean(name); err != nil && len(paths) == 1 {
			return nil, err
		} else if err == nil && !single {
			students, err := splitDownload(name, t)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			} else if all = append(all, students...); students != nil {
				continue
			}
		}
		if err != nil || single || !isArchive(name) && len(paths) > 1 || isOneSubmission(t) {
			all = append(all, Submission{Name: name, files: t, skipErr: err})
		} else {
			all = append(all, splitSubmissions(name, t)...)
		}
	}
	return all, nil
}

// SetEntryPoints names the file to run for single students, who are named as for Class.Only.
func SetEntryPoints(all []Submission, files map[string]string) error {
	class := make([]course.Work, len(all))
	for i, s := range all {
		class[i] = s.work
		class[i].Name = s.Name
	}
	for _, student := range slices.Sorted(maps.Keys(files)) {
		at, err := course.Find(class, student)
		if err != nil {
			return err
		}
		all[at].entryPoint = files[student]
	}
	return nil
}

// splitSubmissions treats each top-level file or folder as one submission.
func splitSubmissions(name string, t fileTree) (all []Submission) {
	children := t.children()
	for _, child := range slices.Sorted(maps.Keys(children)) {
		all = append(all, Submission{Name: path.Join(name, child), files: children[child]})
	}
	return all
}

// looksLikeOneProgram guesses whether a tree is one student's program or a whole class's submissions. In doubt it
// returns false, because a teacher will notice an extra row but not a missing one.
func (l Languages) looksLikeOneProgram(t fileTree, importers map[string]string) bool {
	const maxSources = 50
	names := t.paths()
	runtime, sources, err := l.sources(names)
	if own := slices.DeleteFunc(slices.Clone(sources), testPath.MatchString); len(own) > 0 {
		sources = own
	}
	top := slices.DeleteFunc(slices.Clone(sources), func(name string) bool { return strings.Contains(name, "/") })
	switch {
	case len(t.children()) == 0 || len(top) == 0 && len(t.under("src")) > 0 || slices.ContainsFunc(names, isProjectFile):
		return true
	case err != nil || len(top) == 0 || len(sources) > maxSources || slices.ContainsFunc(names, isArchive) ||
		len(l.otherLanguages(names, runtime)) > 0 || slices.ContainsFunc(names, isNotebook) && !slices.ContainsFunc(top, namedMain):
		return false
	case slices.ContainsFunc(top, func(name string) bool { return isImported(name, importers) }):
		return true
	case len(sources) == 1:
		return len(t) == 1 || namedMain(top[0]) || slices.ContainsFunc(names, func(name string) bool {
			return isHeader(name) || testPath.MatchString(name) || strings.EqualFold(stem(name), "readme") || strings.EqualFold(name, "makefile")
		})
	}
	files, err := l.read(t)
	mains, unimported := 0, 0
	for _, name := range sources {
		if hasMain.MatchString(files[name]) {
			mains++
		}
		if !isImported(name, files) {
			unimported++
		}
	}
	if r := l.Runtimes[runtime]; len(r.Compile) > 0 {
		// Kotlin and Go use a file without naming it.
		if mains == 1 && slices.Contains([]string{".kt", ".go"}, extension(r.FileName)) {
			return err == nil
		}
		return err == nil && mains <= 1 && (unimported <= 1 || slices.ContainsFunc(top, namedMain))
	}
	return err == nil && unimported <= 1
}
