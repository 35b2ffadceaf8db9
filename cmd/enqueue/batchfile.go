package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sandtrail/sandtrail/internal/lib/longline"
	"github.com/sandtrail/sandtrail/job"
)

const (
	// maxLineSize leaves room for the largest job with JSON's escapes.
	maxLineSize       = 200 * job.MiB
	maxReportedErrors = 10
)

var errNotLines = errors.New("each job must be a JSON object on a line of its own; `jq -c .` makes that of indented objects, and `jq -c '.[]'` of a list")

// batchFile is JSON Lines of jobs that have all been checked. They stay on disk, so memory does not
// grow with their size.
type batchFile struct {
	*os.File
	name   string
	labels map[string]string
	// lineOf has each job's line number.
	lineOf []int
}

// checkBatch validates every line of the input. It keeps a temporary copy to submit from, because the input may be a
// pipe or may change.
func checkBatch(path string, labels map[string]string) (*batchFile, error) {
	input, err := openInput(path)
	if err != nil {
		return nil, err
	}
	defer input.Close()
	b := &batchFile{name: path, labels: labels}
	if path == "-" {
		b.name = "standard input"
	}
	if b.File, err = os.CreateTemp("", "sandtrail-batch-"); err != nil {
		return nil, err
	}
	_ = os.Remove(b.Name()) // Where an open file cannot be removed, Close does it.

	var problems []error
	for line, err := range b.parse(io.TeeReader(input, b.File)) {
		if err == nil {
			b.lineOf = append(b.lineOf, line.number)
		} else if problems = append(problems, err); len(problems) == maxReportedErrors {
			problems = append(problems, errors.New("later lines were not checked"))
			break
		}
	}
	if len(problems) > 0 {
		return nil, errors.Join(fmt.Errorf("%w; nothing was enqueued", errors.Join(problems...)), b.Close())
	}
	return b, nil
}

func (b *batchFile) Close() error {
	defer os.Remove(b.Name())
	return b.File.Close()
}

func (b *batchFile) errorAt(line int, err error) error {
	return fmt.Errorf("%s, line %d: %w", b.name, line, err)
}

func (b *batchFile) jobs(yield func(job.Job, error) bool) {
	if _, err := b.Seek(0, io.SeekStart); err != nil {
		yield(job.Job{}, err)
		return
	}
	for line, err := range b.parse(b.File) {
		if !yield(line.job, err) {
			return
		}
	}
}

type batchLine struct {
	number int
	job    job.Job
}

func (b *batchFile) parse(input io.Reader) iter.Seq2[batchLine, error] {
	return func(yield func(batchLine, error) bool) {
		scanner := longline.NewScanner(transform.NewReader(input, unicode.BOMOverride(transform.Nop)), maxLineSize)
		number := 1
		for ; scanner.Scan(); number++ {
			text := bytes.TrimSpace(scanner.Bytes())
			if len(text) == 0 {
				continue
			}
			if string(text) == "{" || text[0] == '[' {
				// Each further line of such a file would only be one more error.
				yield(batchLine{}, b.errorAt(number, errNotLines))
				return
			}
			j, err := b.read(text)
			if err != nil {
				err = b.errorAt(number, err)
			}
			if !yield(batchLine{number, j}, err) {
				return
			}
		}
		if err := scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(batchLine{}, b.errorAt(number, fmt.Errorf("the line is longer than %v, and a job may hold %v", maxLineSize, job.MaxInput)))
		} else if err != nil {
			yield(batchLine{}, b.errorAt(number, err))
		}
	}
}

func (b *batchFile) read(text []byte) (job.Job, error) {
	var j job.Job
	if err := j.UnmarshalJSON(text); err != nil || len(b.labels) == 0 {
		return j, err
	}
	own := j.Labels
	j.Labels = maps.Clone(b.labels)
	maps.Copy(j.Labels, own)
	return j, j.Validate()
}
