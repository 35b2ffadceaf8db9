// Package mask replaces the values of secrets with stars in all that a job produces.
package mask

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/sandtrail/sandtrail/job"
)

// Secrets is a set of values to mask, and how often each was found. It is safe for concurrent use.
type Secrets struct {
	all []*secret

	mu     sync.Mutex
	counts map[string]int64
}

// New returns the given secrets, by name, together with those of earlier, which may be nil. Counts start at zero.
func New(earlier *Secrets, given map[string]string) *Secrets {
	s := &Secrets{counts: map[string]int64{}}
	if earlier != nil {
		s.all = slices.Clip(earlier.all)
	}
	for name, value := range given {
		if value != "" && !slices.ContainsFunc(s.all, func(known *secret) bool { return string(known.value) == value }) {
			s.all = append(s.all, newSecret(name, value))
		}
	}
	return s
}

// Empty reports whether there is nothing to mask.
func (s *Secrets) Empty() bool { return len(s.all) == 0 }

func (s *Secrets) newMasker() *masker {
	return newMasker(s.all, func(name string) {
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
	for i := range outcome.SkippedFiles {
		outcome.SkippedFiles[i].Path = s.Text(outcome.SkippedFiles[i].Path)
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
