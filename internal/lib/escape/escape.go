// Package escape keeps users' text from acting in a terminal or a spreadsheet.
package escape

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

// Text makes text safe to show on one line of a terminal, by writing unprintable characters as Go escapes.
func Text(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// Lines is like Text, but keeps line breaks.
func Lines(text string) string {
	lines := strings.Split(text, "\n")
	for i := range lines {
		lines[i] = Text(lines[i])
	}
	return strings.Join(lines, "\n")
}

// JSON escapes the characters in one line of JSON that are valid there but that a terminal would interpret. The
// JSON value stays the same.
func JSON(line []byte) []byte {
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

// Writer escapes the characters that a terminal would interpret, except newlines and tabs. A character may be
// split across writes.
type Writer struct {
	Out     io.Writer
	partial []byte
}

func (w *Writer) Write(data []byte) (int, error) {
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
			out = append(out, Text(string(r))...)
		}
		rest = rest[size:]
	}
	w.partial = rest
	_, err := w.Out.Write(out)
	return len(data), err
}

// Close writes out, escaped, the bytes of an incomplete last character. It leaves Out open.
func (w *Writer) Close() error {
	_, err := io.WriteString(w.Out, strings.Trim(strconv.Quote(string(w.partial)), `"`))
	return err
}
