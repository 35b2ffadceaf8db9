package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// A job's final event commits to its output files, and a Fetched event to its code. The Submitted event commits to all
// of its other files.
const (
	outputRole store.FileRole = "output"
	codeRole   store.FileRole = "code"
)

// jobHistory is a job's state as rebuilt from its events. The audit views are checked against it.
type jobHistory struct {
	id                                job.ID
	events                            []*event
	submitted, fetched, final, erased *event
	attempts                          []attempt
	held, purged                      bool
	// contentOnly says that the job's only erasure was of its content. retained is then who submitted it.
	contentOnly bool
	retained    *private
	// workspace is read from the stored job, to which the first event commits.
	workspace value
}

type attempt struct{ started, lost *event }

// noEvent stands in for an event that has not happened.
var noEvent = new(event)

// add applies the job's next event. It returns an error if that event cannot follow the earlier ones.
func (h *jobHistory) add(e *event) error {
	h.events = append(h.events, e)
	possible := h.submitted != nil && !h.purged && (h.final == nil || e.Kind.byOperator())
	if e.Workspace.set && (e.Kind == Workspace || e.Kind == Network || e.Kind == Security) {
		if len(h.attempts) == 0 || h.contentRemoved() {
			return fmt.Errorf("its %s event cannot follow the events before it", e.Kind)
		}
		return nil
	}
	switch e.Kind {
	case Submitted:
		possible, h.submitted = len(h.events) == 1, cmp.Or(h.submitted, e)
	case Started:
		possible = possible && !h.running() && e.Attempt.text == fmt.Sprint(len(h.attempts)+1)
		h.attempts = append(h.attempts, attempt{started: e})
	case Fetched:
		possible, h.fetched = possible && h.running() && h.fetched == nil && !h.submitted.private.CodeSHA256.set, cmp.Or(h.fetched, e)
	case Installed, Network, CheckedOut:
		possible = possible && h.running() && h.lastAttempt().started.Attempt == e.Attempt
	case Lost:
		if possible = possible && h.running() && h.lastAttempt().started.Attempt == e.Attempt; possible {
			h.attempts[len(h.attempts)-1].lost = e
		}
	case Ended, Rejected:
		possible, h.final = possible && h.lastAttempt().started.Attempt == e.Attempt, cmp.Or(h.final, e)
	case Resent:
		possible = h.final != nil && !h.contentRemoved()
	case Held, Released:
		h.held = e.Kind == Held
	case Erased:
		possible = possible && h.final != nil && !h.held && (!e.ContentOnly || h.erased == nil)
		h.erased, h.contentOnly = cmp.Or(h.erased, e), e.ContentOnly
	case Retained:
		return h.retain(e)
	case Purged:
		possible, h.purged, h.contentOnly = possible && h.final != nil && !h.held, true, false
	default:
	}
	if !possible {
		return fmt.Errorf("its %s event cannot follow the events before it", e.Kind)
	}
	return nil
}

func (h *jobHistory) lastAttempt() attempt {
	if len(h.attempts) == 0 {
		return attempt{noEvent, noEvent}
	}
	return h.attempts[len(h.attempts)-1]
}

func (h *jobHistory) codeHash() value { return cmp.Or(h.fetched, h.submitted).private.CodeSHA256 }

func (h *jobHistory) running() bool { return h.final == nil && h.lastAttempt().lost == nil }

// contentRemoved reports whether the job was erased or purged, so that everything its caller and program supplied
// should be gone.
func (h *jobHistory) contentRemoved() bool { return h.erased != nil || h.purged }

// checkPrivate returns an error if an event's private part is missing without an erasure, or is still present after
// one.
func (h *jobHistory) checkPrivate() error {
	if h.contentOnly && h.retained == nil {
		return errors.New("its submitter is gone, though only its content was erased")
	}
	for _, e := range h.events {
		switch wanted := e.Commitment != "" && (e.Kind.byOperator() || !h.contentRemoved() || h.keeps(e.Kind)); {
		case wanted && !e.hasPrivate:
			return fmt.Errorf("the private part of its %s event is gone, and no erasure is recorded", e.Kind)
		case !wanted && e.hasPrivate:
			return fmt.Errorf("the private part of its %s event should have been erased", e.Kind)
		}
	}
	return nil
}

func (h *jobHistory) status() value {
	switch {
	case h.final != nil:
		return h.final.Status
	case h.running():
		return text(string(job.Running))
	}
	return text(string(job.Queued))
}

// checkFiles returns an error unless files are exactly those that the job's events commit to.
func (h *jobHistory) checkFiles(files []store.File) error {
	if h.fetched != nil {
		isCode := func(f store.File) bool { return f.Role == codeRole }
		if store.FilesDigest(slices.DeleteFunc(slices.Clone(files), func(f store.File) bool { return !isCode(f) })) != h.fetched.private.FilesSHA256 {
			return errors.New("its code is not what was fetched")
		}
		files = slices.DeleteFunc(slices.Clone(files), isCode)
	}
	isOutput := func(f store.File) bool { return f.Role == outputRole }
	if store.FilesDigest(slices.DeleteFunc(slices.Clone(files), isOutput)) != cmp.Or(h.submitted, noEvent).private.FilesSHA256 {
		return errors.New("its code and input files are not those that were submitted")
	}
	outputs := slices.DeleteFunc(slices.Clone(files), func(f store.File) bool { return !isOutput(f) })
	if store.FilesDigest(outputs) != cmp.Or(h.final, noEvent).private.FilesSHA256 {
		return errors.New("its output files are not those that its end records")
	}
	return nil
}
