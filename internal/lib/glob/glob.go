// Package glob matches slash-separated names against patterns, in which ** crosses folders.
package glob

import (
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Valid reports whether a pattern is well formed.
func Valid(pattern string) bool { return doublestar.ValidatePattern(pattern) }

// Match reports whether the whole name matches the pattern.
func Match(pattern, name string) bool { return doublestar.MatchUnvalidated(pattern, name) }

// MatchFile is Match for a file's path. A pattern that names a folder matches every file under it.
func MatchFile(pattern, path string) bool {
	return pattern == "." || strings.HasPrefix(path+"/", pattern+"/") || Match(pattern, path)
}

// MayMatchUnder reports whether MatchFile could accept a file under dir.
func MayMatchUnder(pattern, dir string) bool {
	base, _ := doublestar.SplitPattern(pattern)
	return base == "." || strings.HasPrefix(dir+"/", base+"/") || strings.HasPrefix(base, dir+"/")
}

var quoter = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`, `{`, `\{`, `}`, `\}`)

// Quote returns the pattern that matches a name literally.
func Quote(name string) string { return quoter.Replace(name) }
