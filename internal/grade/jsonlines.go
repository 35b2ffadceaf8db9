package grade

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"strings"

	"golang.org/x/text/transform"

	"github.com/sandtrail/sandtrail/internal/lib/longline"
	"github.com/sandtrail/sandtrail/job"
)

const maxLineSize = 16 * job.MiB

// line is one line of a file, with its position as FILE:NUMBER. Its text is valid only until the next line is read.
type line struct {
	place string
	text  []byte
}

// lines yields a file's lines that are not blank. An error ends the sequence.
func lines(name string) iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		number := 0
		err := readText(name, func(in io.Reader) error {
			scanner := longline.NewScanner(in, maxLineSize)
			for scanner.Scan() {
				number++
				if text := bytes.TrimSpace(scanner.Bytes()); len(text) > 0 && !yield(line{fmt.Sprintf("%s:%d", name, number), text}, nil) {
					return nil
				}
			}
			return scanner.Err()
		})
		if errors.Is(err, bufio.ErrTooLong) {
			err = fmt.Errorf("line %d is longer than the limit of %v", number+1, maxLineSize)
		}
		if err != nil {
			yield(line{}, fmt.Errorf("%s: %w", name, withoutPath(err)))
		}
	}
}

func readText(name string, read func(io.Reader) error) error {
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return errors.New("it must be a regular file of JSON Lines")
	}
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	buffered := bufio.NewReader(f)
	var in io.Reader = buffered
	if start, _ := buffered.Peek(2); strings.HasPrefix(string(start), "\x1f\x8b") {
		if in, err = gzip.NewReader(buffered); err != nil {
			return err
		}
	}
	return read(transform.NewReader(in, byteOrderMark()))
}
