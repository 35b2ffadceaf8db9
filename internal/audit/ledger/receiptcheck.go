package ledger

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// Proven is what a receipt that holds says of its job.
type Proven struct {
	Job         job.ID     `json:"job_id"`
	Tenant      string     `json:"tenant"`
	Actor       string     `json:"actor,omitempty"`
	Status      job.Status `json:"status"`
	ExitCode    string     `json:"exit_code,omitempty"`
	CodeSHA256  string     `json:"code_sha256,omitempty"`
	Host        string     `json:"host,omitempty"`
	ImageDigest string     `json:"image_digest,omitempty"`
	SubmittedAt time.Time  `json:"submitted_at"`
	FinishedAt  time.Time  `json:"finished_at"`
	Events      int        `json:"events"`
	// Content says that the receipt holds the job's code, input and output; Erased, that they are gone.
	Content    bool       `json:"content"`
	Erased     bool       `json:"erased"`
	Checkpoint Checkpoint `json:"checkpoint"`
}

// ReadReceipt reads a receipt's file. It does not check it.
func ReadReceipt(file string) (*Receipt, error) {
	text, err := readText(file)
	if err != nil {
		return nil, err
	}
	r := new(Receipt)
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(r); {
	case r.Format != "" && r.Format != receiptFormat:
		return nil, fmt.Errorf("%s has the format %q, and this program reads %q", file, r.Format, receiptFormat)
	case err != nil:
		return nil, fmt.Errorf("%s is not a receipt: %w", file, err)
	case r.Format == "" || strings.TrimSpace(text[decoder.InputOffset():]) != "":
		return nil, fmt.Errorf("%s is not one receipt", file)
	}
	return r, nil
}

// Check returns what the receipt proves, or why it does not hold.
func (r *Receipt) Check(trust Trust) (Proven, error) {
	checkpoint, err := trust.open(r.Checkpoint, "the receipt")
	if err != nil {
		return Proven{}, err
	}
	return r.check(checkpoint)
}

func (r *Receipt) check(checkpoint Checkpoint) (Proven, error) {
	s := &story{id: r.Job}
	for i, leaf := range r.Events {
		if i > 0 && leaf.Index <= r.Events[i-1].Index {
			return Proven{}, errors.New("its events are not in the log's order")
		}
		if tlog.CheckRecord(leaf.Proof, checkpoint.Size, checkpoint.Hash, leaf.Index, tlog.RecordHash([]byte(leaf.Body))) != nil {
			return Proven{}, fmt.Errorf("its event at log index %d is not the one that was sealed", leaf.Index)
		}
		e, err := parseEvent([]byte(leaf.Body), leaf.Salt, []byte(leaf.Private))
		if err == nil && e.Job != r.Job {
			err = fmt.Errorf("it belongs to job %s", e.Job)
		}
		if err == nil {
			err = s.add(e)
		}
		if err != nil {
			return Proven{}, fmt.Errorf("the event at log index %d: %w", leaf.Index, err)
		}
	}
	if s.final == nil {
		return Proven{}, errors.New("the event of its end is missing")
	}
	err := s.checkPrivate()
	if err == nil && r.Content != nil {
		err = r.Content.check(s)
	}
	if err != nil {
		return Proven{}, err
	}
	ran := s.last().started
	return Proven{
		Job: r.Job, Tenant: s.submitted.Tenant.text, Actor: s.submitted.private.Actor.text, CodeSHA256: s.codeHash().text,
		Status: job.Status(s.final.Status.text), ExitCode: s.final.ExitCode.text, Host: ran.Host.text, ImageDigest: ran.ImageDigest.text,
		SubmittedAt: s.submitted.Time, FinishedAt: s.final.Time, Events: len(r.Events),
		Content: r.Content != nil && !s.forgotten(), Erased: s.forgotten(), Checkpoint: checkpoint,
	}, nil
}

func (c *content) check(s *story) error {
	matches := func(data string, hash value) bool {
		return (data == "" && !hash.set) || hexSum([]byte(data)) == hash.text
	}
	if !matches(c.Spec, s.submitted.private.SpecSHA256) || !matches(c.Detail, s.final.private.DetailSHA256) {
		return errors.New("the job or its result is not the one that was recorded")
	}
	named := map[string]bool{}
	for _, f := range c.Files {
		// NUL parts the fields of the digest, so with one a name could swallow another file.
		if strings.Contains(string(f.Role)+f.Path, "\x00") {
			return errors.New("the name of one of its files holds a NUL")
		}
		if !named[f.SHA256] && hexSum(c.Blobs[f.SHA256]) != f.SHA256 {
			return fmt.Errorf("the content of its %s file %s has been changed", f.Role, f.SHA256)
		}
		named[f.SHA256] = true
	}
	for hash := range c.Blobs {
		if !named[hash] {
			return fmt.Errorf("the content %s is no file of the job", hash)
		}
	}
	output := s.newOutputCheck(store.Trail{})
	for _, chunk := range c.Output {
		output.add(chunk)
	}
	return cmp.Or(s.checkFiles(c.Files), output.finish())
}
