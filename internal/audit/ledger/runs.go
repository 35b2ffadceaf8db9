package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// run is something that only a worker can have reported about a job: an attempt, or an outcome that names none.
type run struct {
	started *event
	// last closes the attempt, and holds its signature. For a running attempt it stands for the latest report.
	last *event
	// startOnly says that the record shows no output, outcome or other report of the attempt. Its worker may have died
	// before it could sign.
	startOnly bool
}

func (r run) String() string {
	if r.started == noEvent {
		return "its result"
	}
	return "its attempt " + r.started.Attempt.text
}

// runs lists what workers must have signed. live stands for the latest report of the attempt that is running, if one is.
func (h *jobHistory) runs(live *event) (runs []run) {
	var output store.OutputDigest
	wrote := func(e *event) bool { return e.private.Trail != output && !h.contentRemoved() }
	for _, a := range h.attempts {
		last := cmp.Or(a.lost, h.final, live)
		runs = append(runs, run{a.started, last, last != h.final && !last.Signature.set && !wrote(last) && !h.reportedOn(a.started)})
		output = last.private.Trail
	}
	// Postgres itself ends a job that is not running, but never with anything of a program's.
	if end := h.final; end != nil && h.lastAttempt().lost != nil {
		byPostgres := slices.Contains([]job.Status{job.Cancelled, job.Rejected, job.Error}, job.Status(end.Status.text)) &&
			cmp.Or(end.ExitCode, end.Signal, end.Limit, end.Usage.Wall, end.Usage.CPU, end.Usage.Memory, end.private.DetailSHA256) == value{} &&
			end.reportedVerdict() == "" && end.private.FilesSHA256 == "" && !wrote(end)
		if !byPostgres {
			runs = append(runs, run{started: noEvent, last: end})
		}
	}
	return runs
}

// reportedOn reports whether the job has an event that came with a report of the attempt.
func (h *jobHistory) reportedOn(started *event) bool {
	return slices.ContainsFunc(h.events, func(e *event) bool {
		return (e.Kind == Security || e.Kind == Network || e.Kind == Installed) && e.Attempt == started.Attempt && !e.Workspace.set
	})
}

// reportedVerdict leaves out the verdict that Postgres gives to an error.
func (e *event) reportedVerdict() job.Verdict {
	if e.Status.text == string(job.Error) && e.Verdict.text == string(job.JudgeError) {
		return ""
	}
	return job.Verdict(e.Verdict.text)
}

// statement returns a signed run's signature, and the message that it must be of.
func (h *jobHistory) statement(r run) (store.RunSignature, []byte, error) {
	e := r.last
	signature, err := store.ParseRunSignature(e.Signature.text)
	if err != nil {
		return signature, nil, fmt.Errorf("the signature of %s: %w", r, err)
	}
	s := store.RunStatement{
		Job: h.id, Attempt: r.started.Attempt.text, Tenant: h.submitted.Tenant.text, Host: r.started.Host.text, ImageDigest: r.started.ImageDigest.text,
		ExitCode: e.ExitCode.text, Signal: e.Signal.text, WallMS: e.Usage.Wall.text, CPUMS: e.Usage.CPU.text, MemoryBytes: e.Usage.Memory.text,
	}
	if e == h.final {
		s.Ending = store.RunEnding(job.Status(e.Status.text), job.Limit(e.Limit.text), e.reportedVerdict())
		if s.Ending == store.RunEnding(job.Cancelled, "", "") {
			s.Ending = cmp.Or(e.Reported.text, s.Ending)
		}
	}
	content := store.RunContent{
		Salt: e.private.SignatureSalt.text, SpecSHA256: h.submitted.private.SpecSHA256.text,
		FilesSHA256: e.private.FilesSHA256, DetailSHA256: e.private.DetailSHA256.text, Output: e.private.Trail,
	}
	if !h.contentRemoved() && content.Hash() != signature.Content {
		return signature, nil, errors.New("the code, input or output of " + r.String() + " is not what its worker signed")
	}
	return signature, s.Message(signature.Content), nil
}
