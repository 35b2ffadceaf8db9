package cli

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Cell keeps text from being a formula in a spreadsheet, or an escape on a terminal. A spreadsheet
// may split a line at semicolons instead, so what follows one could begin a cell too.
func Cell(text string) string {
	parts := strings.Split(Plain(text), ";")
	for i, part := range parts {
		start := strings.TrimLeftFunc(part, func(r rune) bool { return r == '"' || unicode.IsSpace(r) })
		if first, _ := utf8.DecodeRuneInString(start); strings.ContainsAny(norm.NFKC.String(string(first)), "=+-@") {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}
