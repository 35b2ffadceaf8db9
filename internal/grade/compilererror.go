package grade

import (
	"regexp"
	"slices"
	"strings"
)

var (
	namesError = regexp.MustCompile(`(?i)\b(error|fatal)\b|undefined reference|multiple definition`)
	namesPlace = regexp.MustCompile(`\.\w+(:|\(|", line )\d+`)
	// unfinished matches a line whose explanation is on the next one.
	unfinished = regexp.MustCompile(`(?i)error:( \[[\w-]+\])?$`)
)

// firstCompilerError returns the first error of a compiler's output in one line, or "".
func firstCompilerError(output string) string {
	lines := strings.FieldsFunc(strings.ReplaceAll(output, "/sandbox/", ""), func(r rune) bool { return r == '\n' })
	at := slices.IndexFunc(lines, namesError.MatchString)
	if at < 0 { // Go does not say "error".
		at = slices.IndexFunc(lines, namesPlace.MatchString)
	}
	if at < 0 {
		return ""
	}
	found := strings.TrimSpace(lines[at])
	if unfinished.MatchString(found) && at+1 < len(lines) {
		return found + " " + strings.TrimLeft(lines[at+1], " •")
	}
	// Fortran and OCaml name the place first, on a line of its own.
	for before := at - 1; before >= 0 && strings.HasPrefix(found, "Error"); before-- {
		if namesPlace.MatchString(lines[before]) {
			return strings.TrimSpace(lines[before]) + " " + found
		}
	}
	return found
}
