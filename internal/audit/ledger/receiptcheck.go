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

// VerifiedJob is what a valid receipt proves about its job.
type VerifiedJob struct {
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
	text, err := readTextFile(file)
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

// Check verifies the receipt against the trusted keys, and returns what it proves.
func (r *Receipt) Check(trust TrustedKeys) (VerifiedJob, error) {
	checkpoint, err := trust.open(r.Checkpoint, "the receipt")
	if err != nil {
		return VerifiedJob{}, err
	}
	return r.check(checkpoint)
}

func (r *Receipt) check(checkpoint Checkpoint) (VerifiedJob, error) {
	h := &jobHistory{id: r.Job}
	for i, leaf := range r.Events {
		if i > 0 && leaf.Index <= r.Events[i-1].Index {
			return VerifiedJob{}, errors.New("its events are not in the log's order")
		}
		if tlog.CheckRecord(leaf.Proof, checkpoint.Size, checkpoint.Hash, leaf.Index, tlog.RecordHash([]byte(leaf.Body))) != nil {
			return VerifiedJob{}, fmt.Errorf("its event at log index %d is not the one that was sealed", leaf.Index)
		}
		e, err := parseEvent([]byte(leaf.Body), leaf.Salt, []byte(leaf.Private))
		if err == nil && e.Job != r.Job {
			err = fmt.Errorf("it belongs to job %s", e.Job)
		}
		if err == nil {
			err = h.add(e)
		}
		if err != nil {
			return VerifiedJob{}, fmt.Errorf("the event at log index %d: %w", leaf.Index, err)
		}
	}
	if h.final == nil {
		return VerifiedJob{}, errors.New("the event of its end is missing")
	}
	err := h.checkPrivate()
	if err == nil && r.Content != nil {
		err = r.Content.check(h)
	}
	if err != nil {
		return VerifiedJob{}, err
	}
	ran := h.lastAttempt().started
	return VerifiedJob{
		Job: r.Job, Tenant: h.submitted.Tenant.text, Actor: h.submitted.private.Actor.text, CodeSHA256: h.codeHash().text,
		Status: job.Status(h.final.Status.text), ExitCode: h.final.ExitCode.text, Host: ran.Host.text, ImageDigest: ran.ImageDigest.text,
		SubmittedAt: h.submitted.Time, FinishedAt: h.final.Time, Events: len(r.Events),
		Content: r.Content != nil && !h.contentRemoved(), Erased: h.contentRemoved(), Checkpoint: checkpoint,
	}, nil
}

func (c *content) check(h *jobHistory) error {
	matches := func(data string, hash value) bool {
		return (data == "" && !hash.set) || hexSum([]byte(data)) == hash.text
	}
	if !matches(c.Spec, h.submitted.private.SpecSHA256) || !matches(c.Detail, h.final.private.DetailSHA256) {
		return errors.New("the job or its result is not the one that was recorded")
	}
	named := map[string]bool{}
	for _, f := range c.Files {
		// The digest separates its fields with NUL, so a name that held one could hide another file.
		if strings.Contains(string(f.Role)+f.Path, "\x00") {
			return errors.New("the name of one of its files holds a NUL")
		}
		if _, streamed := c.stored[f.SHA256]; !streamed && !named[f.SHA256] && hexSum(c.Blobs[f.SHA256]) != f.SHA256 {
			return fmt.Errorf("the content of its %s file %s has been changed", f.Role, f.SHA256)
		}
		named[f.SHA256] = true
	}
	for hash := range c.Blobs {
		if !named[hash] {
			return fmt.Errorf("the content %s is no file of the job", hash)
		}
	}
	output := h.newOutputCheck(store.OutputDigest{})
	for _, chunk := range c.Output {
		output.add(chunk)
	}
	return cmp.Or(h.checkFiles(c.Files), output.finish())
}
