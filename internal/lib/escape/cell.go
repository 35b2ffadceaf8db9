package escape

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Cell makes text safe for a CSV cell: a spreadsheet will not run it as a formula, and a terminal will not
// interpret it. Some spreadsheets split lines at semicolons, so the text after each one is protected too.
func Cell(text string) string {
	parts := strings.Split(Text(text), ";")
	for i, part := range parts {
		start := strings.TrimLeftFunc(part, func(r rune) bool { return r == '"' || unicode.IsSpace(r) })
		if first, _ := utf8.DecodeRuneInString(start); strings.ContainsAny(norm.NFKC.String(string(first)), "=+-@") {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}
