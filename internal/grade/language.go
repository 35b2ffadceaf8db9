package grade

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/job"
)

var (
	hasMain     = regexp.MustCompile(`\bmain\s*\(|\bstatic\s+(async\s+)?[\w<>]+\s+Main\s*\(|__name__\s*==\s*.__main__|(?m)^main\s*(::|=)|(?i)^\s*program\s+\w+\s*([;(!]|$)`)
	javaPackage = regexp.MustCompile(`(?m)^\s*package\s+([\w.]+)\s*;`)
	python2     = regexp.MustCompile(`^#![^\n]*\b(python2|pypy2)`)
)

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

func namedMain(name string) bool {
	return path.Base(name) == "Program.cs" || slices.Contains([]string{"main", "__main__", "index"}, strings.ToLower(stem(name)))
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
	for _, helper := range []string{"sqlite", "bash"} {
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
	case len(found) == 0:
		return "", nil, fmt.Errorf("no runtime is known for %s", listSome(names))
	case len(found) > 1:
		return "", nil, fmt.Errorf("it mixes the languages %s", listSome(found))
	default:
		return found[0], byRuntime[found[0]], nil
	}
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
			files[name] = normaliseText(content)
		}
	}
	return files, err
}

// importPrefixes has, by extension, the pattern that comes before the name of a file that is used. Some need no import.
var importPrefixes = map[string]string{
	".java": "", ".kt": "", ".cs": "", ".ml": "(?i)", ".rs": `\bmod`, ".sql": `\.read\s*`, ".pm": `\b(use|require)\b[^\n;]*`,
	".rb": `\b(require|load)[^\n;]*`, ".php": `\b(require|include)[^\n;]*`, ".lua": `\b(require|dofile)\b[^\n;]*`,
	".pas": `(?i)\buses\b[^;]*`, ".pp": `(?i)\buses\b[^;]*`, ".f90": `(?i)\buse\s*`,
}

// isImported reports whether another file imports or includes this one.
func isImported(name string, files map[string]string) bool {
	before, own := `\b(import|from|require|include|source)\b[^\n;]*`, stem(name)
	if special, has := importPrefixes[extension(name)]; has {
		before = special
	} else if own == "__init__" {
		return true
	}
	word, err := regexp.Compile(before + `[^\pL\pN_]` + regexp.QuoteMeta(own) + `($|[^\pL\pN_])`)
	for other, content := range files {
		if err == nil && stem(other) != own && word.MatchString(content) {
			return true
		}
	}
	return false
}

// entryPoint picks the source file to run. It prefers a file named main, then one with a main function, then one that
// no other file imports.
func entryPoint(sources []string, files map[string]string) (string, error) {
	for _, likely := range []func(string) bool{
		namedMain,
		func(name string) bool { return hasMain.MatchString(files[name]) },
		func(name string) bool { return !isImported(name, files) },
	} {
		if len(sources) == 1 {
			break
		}
		if left := slices.DeleteFunc(slices.Clone(sources), func(name string) bool { return !likely(name) }); len(left) > 0 {
			sources = left
		}
	}
	if len(sources) > 1 {
		return "", fmt.Errorf("any of %s could be the program; name one of them main", listSome(sources))
	}
	return sources[0], nil
}

// isEntryPoint reports whether a source is the one that a file's name or a class's stands for.
func isEntryPoint(source, name string) bool {
	class := name[strings.LastIndexByte(name, '.')+1:]
	return source == name || stem(source) == class || strings.EqualFold(stem(source)+"Kt", class)
}

// program makes a job of a submission's files. named, if set, is its entry point.
func (l Languages) program(files map[string]string, named string) (j job.Job, err error) {
	var sources []string
	if j.Runtime, sources, err = l.sources(slices.Sorted(maps.Keys(files))); err != nil {
		return j, err
	}
	if sources = slices.DeleteFunc(sources, func(source string) bool { return named != "" && !isEntryPoint(source, named) }); len(sources) == 0 {
		return j, fmt.Errorf("it has no source for the entry point %.100q", named)
	}
	entry, err := entryPoint(sources, files)
	switch j.Code = files[entry]; {
	case err != nil:
		return j, err
	case strings.TrimSpace(j.Code) == "":
		return j, fmt.Errorf("%s is empty", entry)
	case python2.MatchString(j.Code):
		return j, fmt.Errorf("%s asks for Python 2, which has no runtime", entry)
	case len(files) == 1:
		// Under its own name, a file such as random.py would hide a library.
		j.FileName = stem(l.Runtimes[j.Runtime].FileName) + extension(entry)
		return j, nil
	}
	top := path.Dir(entry) + "/"
	if inPackage := javaPackage.FindStringSubmatch(j.Code); inPackage != nil {
		top = strings.TrimSuffix(top, strings.ReplaceAll(inPackage[1], ".", "/")+"/")
	}
	j.FileName, j.Files = stem(entry)+extension(entry), map[string]string{}
	for name, content := range files {
		if inner, ok := strings.CutPrefix(name, strings.TrimPrefix(top, "./")); ok && name != entry {
			j.Files[inner] = content
		}
	}
	return j, nil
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
