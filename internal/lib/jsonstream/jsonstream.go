// Package jsonstream writes JSON strings that are too large to hold in memory.
package jsonstream

import (
	"bufio"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/sandtrail/sandtrail/internal/lib/spool"
)

// Open returns the content of one string.
type Open = func(context.Context) (io.ReadCloser, error)

// Encoding writes content as the inside of a JSON string.
type Encoding func(out io.Writer, content io.Reader) error

// WriteObject writes an object of strings, in order of name. The caller flushes out.
func WriteObject(ctx context.Context, out *bufio.Writer, members map[string]Open, encode Encoding) error {
	separator := ""
	fmt.Fprint(out, "{")
	for _, name := range slices.Sorted(maps.Keys(members)) {
		content, err := members[name](ctx)
		if err != nil {
			return err
		}
		quoted, _ := json.Marshal(name) // Any string can be encoded.
		fmt.Fprintf(out, `%s%s:"`, separator, quoted)
		err = encode(out, content)
		if _ = content.Close(); err != nil {
			return err
		}
		fmt.Fprint(out, `"`)
		separator = ","
	}
	return out.WriteByte('}')
}

// Base64 is the Encoding of any bytes.
func Base64(out io.Writer, content io.Reader) error {
	encoder := base64.NewEncoder(base64.StdEncoding, out)
	if _, err := spool.Copy(encoder, content); err != nil {
		return err
	}
	return encoder.Close()
}

// Text is the Encoding of UTF-8.
func Text(out io.Writer, content io.Reader) error {
	in := bufio.NewReader(content)
	for {
		piece, readErr := in.Peek(in.Size())
		if readErr != nil && readErr != io.EOF { //nolint:errorlint // A broken connection may wrap io.EOF.
			return readErr
		}
		// The last character may be incomplete, so it is left for the next piece.
		for end := len(piece) - 1; readErr == nil && end >= len(piece)-utf8.UTFMax; end-- {
			if utf8.RuneStart(piece[end]) {
				piece = piece[:end]
				break
			}
		}
		quoted, _ := json.Marshal(string(piece))
		if _, err := out.Write(quoted[1 : len(quoted)-1]); err != nil || readErr != nil {
			return err
		}
		_, _ = in.Discard(len(piece))
	}
}
