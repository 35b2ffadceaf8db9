package api

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/lib/longline"
	"github.com/sandtrail/sandtrail/job"
)

// mostJobs bounds a batch, whose ids are held and answered at once.
const mostJobs = 1_000_000

// batchObject is the form of a batch for those who would rather send one JSON value.
type batchObject struct {
	Jobs []job.Job `json:"jobs"`
}

// batchBody reads a batch one job at a time, as often as it is asked.
type batchBody struct {
	body *io.SectionReader
	// object says that it is a batchObject, and not JSON Lines.
	object  bool
	longest job.Size
}

func (b batchBody) jobs(yield func(job.Job, error) bool) {
	text := transform.NewReader(io.NewSectionReader(b.body, 0, b.body.Size()), unicode.BOMOverride(transform.Nop))
	split := b.splitLines
	if b.object {
		split = b.splitObject
	}
	position, stopped := 0, errors.New("stopped")
	err := split(text, func(encoded []byte) error {
		var j job.Job
		if err := j.UnmarshalJSON(encoded); err != nil {
			return &client.BatchError{Position: position, Err: err}
		} else if position++; position > mostJobs {
			return invalid("jobs", "a batch may have %d", mostJobs)
		} else if !yield(j, nil) {
			return stopped
		}
		return nil
	})
	if err == nil && position == 0 {
		err = invalid("jobs", "the batch has none")
	}
	if err != nil && !errors.Is(err, stopped) {
		yield(job.Job{}, err)
	}
}

func (b batchBody) splitLines(text io.Reader, each func([]byte) error) error {
	lines := longline.NewScanner(text, b.longest)
	for lines.Scan() {
		if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 {
			if err := each(line); err != nil {
				return err
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return tooLarge("a job", b.longest)
	}
	return lines.Err()
}

func (b batchBody) splitObject(text io.Reader, each func([]byte) error) error {
	if job.Size(b.body.Size()) > b.longest {
		return tooLarge("a batch that is not JSON Lines", b.longest)
	}
	decoder := json.NewDecoder(text)
	expect := func(tokens ...json.Token) error {
		for _, wanted := range tokens {
			if got, _ := decoder.Token(); got != wanted {
				return invalid("jobs", `the body must be {"jobs": [...]} and no more, or JSON Lines of the type %s`, linesType)
			}
		}
		return nil
	}
	err := expect(json.Delim('{'), "jobs", json.Delim('['))
	for err == nil && decoder.More() {
		var encoded json.RawMessage
		if err = badJSON(decoder.Decode(&encoded)); err == nil {
			err = each(encoded)
		}
	}
	if err != nil {
		return err
	}
	return expect(json.Delim(']'), json.Delim('}'), nil)
}
