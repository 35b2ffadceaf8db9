// Package longline reads lines that may be very long.
package longline

import (
	"bufio"
	"bytes"
	"io"
)

// NewScanner returns a scanner of lines whose time is linear in their length. bufio's own searches a line
// from its start after every read, which takes minutes for 100 MiB from a reader of small pieces.
func NewScanner[Size ~int | ~int64](in io.Reader, maxLineSize Size) *bufio.Scanner {
	scanner, searched := bufio.NewScanner(in), 0
	scanner.Buffer(nil, int(maxLineSize))
	scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	})
	return scanner
}
