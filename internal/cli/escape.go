package cli

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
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

// PlainWriter spells out what a terminal would obey, but for line ends and tabs. Close writes the
// bytes of a character that was never finished.
type PlainWriter struct {
	Out     io.Writer
	partial []byte
}

func (w *PlainWriter) Write(data []byte) (int, error) {
	var out []byte
	rest := slices.Concat(w.partial, data)
	for utf8.FullRune(rest) {
		r, size := utf8.DecodeRune(rest)
		switch {
		case r == utf8.RuneError && size == 1:
			out = fmt.Appendf(out, `\x%02x`, rest[0])
		case r == '\n' || r == '\t' || unicode.IsGraphic(r):
			out = append(out, rest[:size]...)
		default:
			out = append(out, Plain(string(r))...)
		}
		rest = rest[size:]
	}
	w.partial = rest
	_, err := w.Out.Write(out)
	return len(data), err
}

// Close leaves Out open.
func (w *PlainWriter) Close() error {
	_, err := io.WriteString(w.Out, strings.Trim(strconv.Quote(string(w.partial)), `"`))
	return err
}
