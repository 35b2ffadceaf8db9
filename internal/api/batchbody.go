package api

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/lib/longline"
	"github.com/sandtrail/sandtrail/job"
)

// maxBatchJobs limits a batch, because all of its ids are held in memory and sent in one response.
const maxBatchJobs = 1_000_000

// batchObject is a batch sent as a single JSON value instead of JSON Lines.
type batchObject struct {
	Jobs []job.Job `json:"jobs"`
}

// batchBody parses a request's body one job at a time. It can be read again, because the store repeats a submission
// after a deadlock.
type batchBody struct {
	body *io.SectionReader
	// isObject is true if the body is a batchObject, and false if it is JSON Lines.
	isObject   bool
	maxJobSize job.Size
}

func (b batchBody) jobs(yield func(job.Job, error) bool) {
	text := transform.NewReader(io.NewSectionReader(b.body, 0, b.body.Size()), unicode.BOMOverride(transform.Nop))
	split := b.splitLines
	if b.isObject {
		split = b.splitObject
	}
	position, stopped := 0, errors.New("stopped")
	err := split(text, func(encoded []byte, err error) error {
		var j job.Job
		if err == nil {
			err = j.UnmarshalJSON(encoded)
		}
		if err != nil {
			return &client.BatchError{Position: position, Err: err}
		} else if position++; position > maxBatchJobs {
			return invalid("jobs", "a batch may have %d", maxBatchJobs)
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

// eachJob takes the JSON of the next job, or the reason why it cannot be read.
type eachJob func(encoded []byte, err error) error

func (b batchBody) splitLines(text io.Reader, each eachJob) error {
	lines := longline.NewScanner(job.LimitJSON(text), b.maxJobSize)
	for lines.Scan() {
		if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 {
			if err := each(line, lines.Err()); err != nil {
				return err
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return tooLarge("a job", b.maxJobSize)
	}
	return lines.Err()
}

func (b batchBody) splitObject(text io.Reader, each eachJob) error {
	if job.Size(b.body.Size()) > b.maxJobSize {
		return tooLarge("a batch that is not JSON Lines", b.maxJobSize)
	}
	decoder := json.NewDecoder(text)
	expect := func(tokens ...json.Token) error {
		for _, wanted := range tokens {
			if got, _ := decoder.Token(); got != wanted {
				return invalid("jobs", `the body must be {"jobs": [...]} and no more, or JSON Lines of the type %s`, jsonLinesType)
			}
		}
		return nil
	}
	err := expect(json.Delim('{'), "jobs", json.Delim('['))
	if err != nil {
		return err
	}
	// The limits are those of one job, so they apply only from within the list.
	decoder = json.NewDecoder(io.MultiReader(strings.NewReader(`{"jobs":[`), job.LimitJSON(io.MultiReader(decoder.Buffered(), text))))
	err = expect(json.Delim('{'), "jobs", json.Delim('['))
	for err == nil && decoder.More() {
		var encoded json.RawMessage
		err = badJSON(decoder.Decode(&encoded))
		err = each(encoded, err)
	}
	if err != nil {
		return err
	}
	return expect(json.Delim(']'), json.Delim('}'), nil)
}
