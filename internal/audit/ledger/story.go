package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// A job's final event commits to its outputs, and the event of a fetch to its code. Its first commits to all other files.
const (
	outputRole store.FileRole = "output"
	codeRole   store.FileRole = "code"
)

// story is what one job's events say, and so what the views must show.
type story struct {
	id                                job.ID
	events                            []*event
	submitted, fetched, final, erased *event
	attempts                          []attempt
	held, purged                      bool
}

type attempt struct{ started, lost *event }

// nothing stands in for an event that has not happened.
var nothing = new(event)

// add takes the job's events in order. It says if one cannot follow those before it.
func (s *story) add(e *event) error {
	s.events = append(s.events, e)
	possible := s.submitted != nil && !s.purged && (s.final == nil || e.Kind.act())
	switch e.Kind {
	case Submitted:
		possible, s.submitted = len(s.events) == 1, cmp.Or(s.submitted, e)
	case Started:
		possible = possible && !s.running() && e.Attempt.text == fmt.Sprint(len(s.attempts)+1)
		s.attempts = append(s.attempts, attempt{started: e})
	case Fetched:
		possible, s.fetched = possible && s.running() && s.fetched == nil && !s.submitted.private.CodeSHA256.set, cmp.Or(s.fetched, e)
	case Installed, Network:
		possible = possible && s.running() && s.last().started.Attempt == e.Attempt
	case Lost:
		if possible = possible && s.running() && s.last().started.Attempt == e.Attempt; possible {
			s.attempts[len(s.attempts)-1].lost = e
		}
	case Ended, Rejected:
		possible, s.final = possible && s.last().started.Attempt == e.Attempt, cmp.Or(s.final, e)
	case Held, Released:
		s.held = e.Kind == Held
	case Erased:
		possible, s.erased = possible && s.final != nil && !s.held, cmp.Or(s.erased, e)
	case Purged:
		possible, s.purged = possible && s.final != nil && !s.held, true
	default:
	}
	if !possible {
		return fmt.Errorf("its %s event cannot follow the events before it", e.Kind)
	}
	return nil
}

func (s *story) last() attempt {
	if len(s.attempts) == 0 {
		return attempt{nothing, nothing}
	}
	return s.attempts[len(s.attempts)-1]
}

func (s *story) codeHash() value { return cmp.Or(s.fetched, s.submitted).private.CodeSHA256 }

func (s *story) running() bool { return s.final == nil && s.last().lost == nil }

// forgotten reports whether all that the caller and the program supplied should be gone.
func (s *story) forgotten() bool { return s.erased != nil || s.purged }

// checkPrivate says if a private part is gone without an erasure, or has outlasted one.
func (s *story) checkPrivate() error {
	for _, e := range s.events {
		switch wanted := e.Commitment != "" && (e.Kind.act() || !s.forgotten()); {
		case wanted && !e.open:
			return fmt.Errorf("the private part of its %s event is gone, and no erasure is recorded", e.Kind)
		case !wanted && e.open:
			return fmt.Errorf("the private part of its %s event should have been erased", e.Kind)
		}
	}
	return nil
}

func (s *story) status() value {
	switch {
	case s.final != nil:
		return s.final.Status
	case s.running():
		return text(string(job.Running))
	}
	return text(string(job.Queued))
}

// checkFiles says if files are not all of the job's, and no others.
func (s *story) checkFiles(files []store.File) error {
	if s.fetched != nil {
		isCode := func(f store.File) bool { return f.Role == codeRole }
		if store.FilesDigest(slices.DeleteFunc(slices.Clone(files), func(f store.File) bool { return !isCode(f) })) != s.fetched.private.FilesSHA256 {
			return errors.New("its code is not what was fetched")
		}
		files = slices.DeleteFunc(slices.Clone(files), isCode)
	}
	isOutput := func(f store.File) bool { return f.Role == outputRole }
	if store.FilesDigest(slices.DeleteFunc(slices.Clone(files), isOutput)) != cmp.Or(s.submitted, nothing).private.FilesSHA256 {
		return errors.New("its code and input files are not those that were submitted")
	}
	outputs := slices.DeleteFunc(slices.Clone(files), func(f store.File) bool { return !isOutput(f) })
	if store.FilesDigest(outputs) != cmp.Or(s.final, nothing).private.FilesSHA256 {
		return errors.New("its output files are not those that its end records")
	}
	return nil
}

// outputCheck follows a job's chunks in order, against the trails that its losses and its end record.
type outputCheck struct {
	trail store.Trail
	due   []store.Trail
}

// newOutputCheck takes the trail of a job that has not ended, which no event holds yet.
func (s *story) newOutputCheck(live store.Trail) *outputCheck {
	c := new(outputCheck)
	for _, a := range s.attempts {
		if a.lost != nil {
			c.due = append(c.due, a.lost.private.Trail)
		}
	}
	if s.final != nil {
		live = s.final.private.Trail
	}
	c.due = append(c.due, live)
	c.settle()
	return c
}

func (c *outputCheck) add(chunk job.Event) {
	c.trail.AddChunk(chunk)
	c.settle()
}

func (c *outputCheck) settle() {
	for len(c.due) > 1 && c.due[0] == c.trail {
		c.due = c.due[1:]
	}
}

func (c *outputCheck) finish() error {
	switch want := c.due[len(c.due)-1]; {
	case c.trail.Chunks != want.Chunks:
		return fmt.Errorf("it has %d chunks of output, and %d were recorded", c.trail.Chunks, want.Chunks)
	case c.trail != want || len(c.due) > 1:
		return errors.New("its output is not what was recorded")
	}
	return nil
}
