package audit

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/sandtrail/sandtrail/internal/cli"
)

// PlainJSON escapes, in one line of JSON, the characters that JSON allows and a terminal would obey.
func PlainJSON(line []byte) []byte {
	out := make([]byte, 0, len(line)+1)
	for _, r := range string(line) {
		if unicode.IsGraphic(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}

// plainCell keeps text from being a formula in a spreadsheet, or an escape on a terminal. A spreadsheet
// may split a line at semicolons instead, so what follows one could begin a cell too.
func plainCell(text string) string {
	parts := strings.Split(cli.Plain(text), ";")
	for i, part := range parts {
		start := strings.TrimLeftFunc(part, func(r rune) bool { return r == '"' || unicode.IsSpace(r) })
		if first, _ := utf8.DecodeRuneInString(start); strings.ContainsAny(norm.NFKC.String(string(first)), "=+-@") {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}
