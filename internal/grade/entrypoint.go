package grade

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	hasMain = regexp.MustCompile(`\bmain\s*\(|\bstatic\s+(async\s+)?[\w<>]+\s+Main\s*\(|__name__\s*==\s*.__main__|(?m)^main\s*(::|=)|(?i)^\s*program\s+\w+\s*([;(!]|$)`)
	// testPath matches the usual names of a student's own tests, and of their folders.
	testPath = regexp.MustCompile(`(?i:(^|/)(tests?/|tests?[_.-][^/]*$|conftest\.py$|[^/]*[_.-](tests?|spec)\.\w+$))|(^|/)(Test[A-Z]\w*|\w+Test(s|er)?)\.\w+$`)
)

func namedMain(name string) bool {
	return path.Base(name) == "Program.cs" || slices.Contains([]string{"main", "__main__", "index"}, strings.ToLower(stem(name)))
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

// entryPoint picks the source file to run. It passes over the student's own tests, and prefers a file named main, then
// one with a main function, then one that no other file imports.
func entryPoint(sources []string, files map[string]string) (string, error) {
	program := withoutTests(files)
	for _, likely := range []func(string) bool{
		func(name string) bool { return !testPath.MatchString(name) || !hasProgram(sources, program) },
		namedMain,
		func(name string) bool { return hasMain.MatchString(files[name]) },
		func(name string) bool { return !isImported(name, program) },
		func(name string) bool {
			return !strings.HasPrefix(files[name], notebookHeader) && path.Base(name) != "setup.py"
		},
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

// hasProgram reports whether some source among the files could be started. In a language that needs a main function,
// students often put the only one in a class named like a test.
func hasProgram(sources []string, files map[string]string) bool {
	return slices.ContainsFunc(sources, func(name string) bool {
		text, present := files[name]
		return present && (hasMain.MatchString(text) || extension(name) != ".java" && !isC(name))
	})
}

func withoutTests(files map[string]string) map[string]string {
	rest := map[string]string{}
	for name, content := range files {
		if !testPath.MatchString(name) {
			rest[name] = content
		}
	}
	return rest
}

// isEntryPoint reports whether a source is the one that a file's name or a class's stands for.
func isEntryPoint(source, name string) bool {
	class := name[strings.LastIndexByte(name, '.')+1:]
	return strings.HasSuffix(strings.ToLower("/"+source), strings.ToLower("/"+name)) || stem(source) == class || strings.EqualFold(stem(source)+"Kt", class)
}
