package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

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
	// Complete says that no event up to the job's end was left out. For a job that ended under the first release, that cannot be shown.
	Complete  bool          `json:"complete"`
	Runs      RunCounts     `json:"runs"`
	Witnesses []Attestation `json:"witnesses,omitempty"`
	// Content says that the receipt holds the job's code, input and output; Erased, that they are gone.
	Content    bool       `json:"content"`
	Erased     bool       `json:"erased"`
	Checkpoint Checkpoint `json:"checkpoint"`
}

// ReadReceipt reads a receipt's file. It does not check it.
func ReadReceipt(file string) (*Receipt, error) {
	r := new(Receipt)
	return r, readDocument(file, "receipt", receiptFormat, r, &r.Format)
}

// Check verifies the receipt against the trusted keys, and returns what it proves.
func (r *Receipt) Check(trust TrustedKeys, demands Demands) (VerifiedJob, error) {
	checkpoint, err := trust.open(r.Checkpoint, "the receipt")
	if err != nil {
		return VerifiedJob{}, err
	}
	h, err := r.history(checkpoint)
	if err == nil && r.Content != nil {
		err = r.Content.check(h)
	}
	if err != nil {
		return VerifiedJob{}, err
	}
	runs, err := r.checkRuns(h, trust, demands)
	if err != nil {
		return VerifiedJob{}, err
	}
	witnesses, err := demands.attest(r.Cosignatures, checkpoint, h.final)
	if err != nil {
		return VerifiedJob{}, err
	}
	ran := h.lastAttempt().started
	return VerifiedJob{
		Job: r.Job, Tenant: h.submitted.Tenant.text, Actor: h.submitter().Actor.text, CodeSHA256: h.codeHash().text,
		Status: job.Status(h.final.Status.text), ExitCode: h.final.ExitCode.text, Host: ran.Host.text, ImageDigest: ran.ImageDigest.text,
		SubmittedAt: h.submitted.Time, FinishedAt: h.final.Time, Events: len(r.Events),
		Complete: h.final.Earlier != nil, Runs: runs, Witnesses: witnesses,
		Content: r.Content != nil && !h.contentRemoved(), Erased: h.contentRemoved(), Checkpoint: checkpoint,
	}, nil
}

// history checks that the events are in the checkpoint's log, and are those of a job that has ended.
func (r *Receipt) history(checkpoint Checkpoint) (*jobHistory, error) {
	h := &jobHistory{id: r.Job}
	for i, leaf := range r.Events {
		if i > 0 && leaf.Index <= r.Events[i-1].Index {
			return nil, errors.New("its events are not in the log's order")
		}
		e, err := leaf.open(checkpoint)
		if err != nil {
			return nil, err
		}
		if e.Job != r.Job {
			err = fmt.Errorf("it belongs to job %s", e.Job)
		} else {
			err = h.add(e)
		}
		if err != nil {
			return nil, fmt.Errorf("the event at log index %d: %w", leaf.Index, err)
		}
	}
	if h.final == nil {
		return nil, errors.New("the event of its end is missing")
	}
	return h, cmp.Or(h.checkComplete(), h.checkPrivate())
}

// checkComplete returns an error if the job has fewer events of some kind before its end than the end counted. It can
// have more: a hold or a call on its workspace may have committed at the same moment.
func (h *jobHistory) checkComplete() error {
	if h.final == nil {
		return nil
	}
	before := h.events[:slices.Index(h.events, h.final)]
	for kind, counted := range h.final.Earlier {
		found := 0
		for _, e := range before {
			if e.Kind == kind {
				found++
			}
		}
		if found < counted {
			return fmt.Errorf("it had %d %s events before its end, and %d of them are left out", counted, kind, counted-found)
		}
	}
	return nil
}

func (r *Receipt) checkRuns(h *jobHistory, trust TrustedKeys, demands Demands) (RunCounts, error) {
	var first error
	c := &runChecker{
		trust: trust, requiredFrom: never, problem: func(_ job.ID, err error) { first = cmp.Or(first, err) },
		endorsements: func(store.WorkerKeyID) ([]string, error) { return r.WorkerKeys, nil },
	}
	if demands.Signed {
		c.requiredFrom = 0
	}
	err := c.add(h, nil)
	c.flush()
	return c.RunCounts, cmp.Or(err, first)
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
