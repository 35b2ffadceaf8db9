package dataset

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sandtrail/sandtrail/internal/lib/longline"
	"github.com/sandtrail/sandtrail/job"
)

// maxLineSize leaves room for LiveCodeBench, whose lines hold hundreds of megabytes of private cases.
const maxLineSize = job.GiB

// record is one line of JSON Lines or one item of a JSON array. Its place is FILE:LINE, counted from 1, or FILE[INDEX],
// counted from 0. Its text is valid only until the next record is read.
type record struct {
	place string
	text  []byte
}

// records yields the records of a file, which may be gzipped. An error ends the sequence.
func records(name string) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		err := readText(name, func(in *bufio.Reader) error {
			each := func(place string, text []byte) bool { return yield(record{name + place, text}, nil) }
			start, err := in.Peek(in.Size())
			if err != nil && !errors.Is(err, io.EOF) {
				return err
			} else if bytes.HasPrefix(bytes.TrimSpace(start), []byte("[")) {
				return readArray(in, each)
			}
			return readLines(in, each)
		})
		if failure, ok := errors.AsType[*fs.PathError](err); ok {
			err = failure.Err
		}
		if err != nil {
			yield(record{}, fmt.Errorf("%s: %w", name, err))
		}
	}
}

func readLines(in io.Reader, each func(place string, text []byte) bool) error {
	scanner, number := longline.NewScanner(in, maxLineSize), 1
	for ; scanner.Scan(); number++ {
		if text := bytes.TrimSpace(scanner.Bytes()); len(text) > 0 && !each(fmt.Sprint(":", number), text) {
			return nil
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than the limit of %v", number, maxLineSize)
	}
	return scanner.Err()
}

func readArray(in io.Reader, each func(place string, text []byte) bool) error {
	decoder := json.NewDecoder(in)
	if _, err := decoder.Token(); err != nil {
		return err
	}
	var item json.RawMessage
	for index := 0; decoder.More(); index++ {
		if err := decoder.Decode(&item); err != nil {
			return fmt.Errorf("the array's item at index %d: %w", index, err)
		} else if !each(fmt.Sprintf("[%d]", index), item) {
			return nil
		}
	}
	if _, err := decoder.Token(); err != nil {
		return fmt.Errorf("the array is not closed: %w", err)
	}
	switch _, err := decoder.Token(); {
	case errors.Is(err, io.EOF):
		return nil
	case err == nil:
		return errors.New("there is more after the array; the file must be one JSON array, or JSON Lines of objects")
	default:
		return fmt.Errorf("after the array: %w", err)
	}
}

func readText(name string, read func(*bufio.Reader) error) error {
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
	if start, _ := buffered.Peek(2); string(start) == "\x1f\x8b" {
		if in, err = gzip.NewReader(buffered); err != nil {
			return err
		}
	}
	return read(bufio.NewReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop))))
}
