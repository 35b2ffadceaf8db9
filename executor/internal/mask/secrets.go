// Package mask replaces the values of secrets with stars in all that a job produces.
package mask

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sandtrail/sandtrail/job"
)

// Set is values to mask. It can grow while it is in use. The zero value is empty.
type Set struct {
	adding sync.Mutex
	all    atomic.Pointer[[]*secret]
}

// Add takes secrets by name.
func (s *Set) Add(given map[string]string) {
	s.adding.Lock()
	defer s.adding.Unlock()
	for name, value := range given {
		if all := s.list(); value != "" && !slices.ContainsFunc(all, func(known *secret) bool { return string(known.value) == value }) {
			s.all.Store(new(append(slices.Clip(all), newSecret(name, value))))
		}
	}
}

func (s *Set) list() []*secret {
	if all := s.all.Load(); all != nil {
		return *all
	}
	return nil
}

// Masker returns a Secrets of the set, with counts of its own.
func (s *Set) Masker() *Secrets { return &Secrets{set: s, counts: map[string]int64{}} }

// Secrets masks the values of a Set, and counts how often each was found. It is safe for concurrent use.
type Secrets struct {
	set *Set

	mu     sync.Mutex
	counts map[string]int64
}

// Empty reports whether there is nothing to mask.
func (s *Secrets) Empty() bool { return len(s.set.list()) == 0 }

// Longest is the length of the longest value.
func (s *Secrets) Longest() (length int64) {
	for _, one := range s.set.list() {
		length = max(length, int64(len(one.value)))
	}
	return length
}

func (s *Secrets) newMasker() *masker {
	return newMasker(s.set.list(), func(name string) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.counts[name]++
	})
}

// Text returns text with the secrets masked.
func (s *Secrets) Text(text string) string {
	if s.Empty() {
		return text
	}
	var (
		out           strings.Builder
		piece, masked []byte
		m             = s.newMasker()
	)
	for out.Grow(len(text)); text != ""; text = text[len(piece):] {
		piece = append(piece[:0], text[:min(len(text), pieceSize)]...)
		masked = m.write(masked[:0], piece)
		out.Write(masked)
	}
	out.Write(m.close(nil, false))
	return out.String()
}

// Outcome masks the texts of an outcome.
func (s *Secrets) Outcome(outcome job.Outcome) job.Outcome {
	outcome.Message = s.Text(outcome.Message)
	for i, notice := range outcome.Notices {
		outcome.Notices[i] = s.Text(notice)
	}
	for i := range outcome.SkippedFiles {
		outcome.SkippedFiles[i].Path = s.Text(outcome.SkippedFiles[i].Path)
	}
	if outcome.Cell != nil && !s.Empty() {
		s.cell(outcome.Cell)
	}
	return outcome
}

// Err masks an error's text. errors.Is and errors.As still see the original.
func (s *Secrets) Err(err error) error {
	if err == nil {
		return nil
	}
	return maskedError{err, s.Text(err.Error())}
}

type maskedError struct {
	original error
	text     string
}

func (e maskedError) Error() string { return e.text }
func (e maskedError) Unwrap() error { return e.original }

// Events returns a security event for each secret that has been masked so far.
func (s *Secrets) Events() (events []job.SecurityEvent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(s.counts)) {
		events = append(events, job.SecurityEvent{Type: job.SecretMasked, Secret: name, Count: s.counts[name]})
	}
	return events
}
