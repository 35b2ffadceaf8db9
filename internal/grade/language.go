package grade

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/executor"
)

// helperRuntimes are those whose files often come with a program in another language.
var helperRuntimes = []string{"sqlite", "bash"}

// Languages chooses runtimes for source files.
type Languages struct {
	Runtimes map[string]executor.Runtime
	// Preferred is the runtime to use for its language's files, when several runtimes could run them.
	Preferred string
	// Withheld has the paths of the teacher's own files, such as the roster, which are no part of a harness.
	Withheld []string
	// only, if set, is the runtime of a program whose language is known.
	only string
}

func extension(name string) string { return strings.ToLower(path.Ext(name)) }

func stem(name string) string { return strings.TrimSuffix(path.Base(name), path.Ext(name)) }

func isHeader(name string) bool {
	return slices.Contains([]string{".h", ".hh", ".hpp", ".hxx"}, extension(name))
}

// runtimeOf returns the runtime for a file, or "" if it is not a source file.
func (l Languages) runtimeOf(name string) string {
	if path.Ext(name) == ".C" {
		name += "pp" // As problem packages and compilers have it.
	}
	for _, runtime := range []string{l.only, l.Preferred} {
		if e, r := extension(name), l.Runtimes[runtime]; e != "" && (e == extension(r.FileName) || slices.Contains(r.Extensions, e)) {
			return runtime
		}
	}
	return executor.RuntimeFor(l.Runtimes, name)
}

// sources returns the single runtime that a set of files is written for, and its source files. Beside another
// language, SQL and shell scripts are treated as helpers, and so are the files of optional runtimes.
func (l Languages) sources(names []string) (runtime string, sources []string, err error) {
	byRuntime := map[string][]string{}
	for _, name := range names {
		if runtime := l.runtimeOf(name); runtime != "" && (l.only == "" || runtime == l.only) {
			byRuntime[runtime] = append(byRuntime[runtime], name)
		}
	}
	for _, helper := range helperRuntimes {
		if len(byRuntime) > 1 {
			delete(byRuntime, helper)
		}
	}
	isOptional := func(runtime string) bool { return l.Runtimes[runtime].Optional && runtime != l.Preferred }
	if rest := slices.DeleteFunc(slices.Collect(maps.Keys(byRuntime)), isOptional); len(rest) == 1 {
		return rest[0], byRuntime[rest[0]], nil
	}
	switch found := slices.Sorted(maps.Keys(byRuntime)); {
	case len(names) == 0:
		return "", nil, errors.New("it holds no files")
	case len(found) == 0 && slices.ContainsFunc(names, isForeignArchive):
		return "", nil, fmt.Errorf("only zip and tar archives can be opened, and it has %s", listSome(names))
	case len(found) == 0:
		return "", nil, fmt.Errorf("no runtime is known for %s", listSome(names))
	case len(found) > 1:
		return "", nil, fmt.Errorf("it mixes the languages %s", listSome(found))
	default:
		return found[0], byRuntime[found[0]], nil
	}
}

// otherLanguages returns the sources that are neither a runtime's nor helpers.
func (l Languages) otherLanguages(names []string, runtime string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		own := l.runtimeOf(name)
		return own == "" || own == runtime || slices.Contains(helperRuntimes, own)
	})
}

// listSome lists the first few of many names.
func listSome(names []string) string {
	const few = 3
	if len(names) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
	}
	return strings.Join(names, ", ")
}

// read returns the contents of a tree's files, with the text of source files normalised.
func (l Languages) read(t fileTree) (map[string]string, error) {
	files, err := t.contents()
	for name, content := range files {
		if l.runtimeOf(name) != "" || isHeader(name) {
			files[name] = normaliseSource(content)
		}
	}
	return files, err
}

// codeHash identifies a submission's code, ignoring file names. For a single source it equals the hash in the job's
// result; for several it is a hash of their hashes.
func (l Languages) codeHash(files map[string]string) string {
	var sources, others []string
	for name, content := range files {
		sum := hexSum(content)
		if l.runtimeOf(name) != "" || isHeader(name) {
			sources = append(sources, sum)
		} else {
			others = append(others, sum)
		}
	}
	if sources == nil {
		sources = others
	}
	if slices.Sort(sources); len(sources) == 1 {
		return sources[0]
	}
	return hexSum(strings.Join(sources, ""))
}
