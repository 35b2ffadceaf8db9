package verdict

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

// maxRun is how much of a word, or of whitespace, is looked at at once. A longer word is never a number.
const maxRun = 1 << 20

// scanner splits a stream into words and whitespace.
type scanner struct {
	source io.Reader
	// rest is the part of buffer that has been read and not yet skipped.
	buffer, rest []byte
	// lines counts the line ends that have been skipped.
	lines int
	err   error
}

func isSpace(b byte) bool { return b == ' ' || b-'\t' <= '\r'-'\t' }

// fill reads more, and reports whether there was any.
func (s *scanner) fill() bool {
	const first, usual = 512, 64 << 10
	for had := len(s.rest); s.err == nil; {
		if cap(s.rest) == had {
			size := max(first, min(4*cap(s.buffer), usual), 2*had)
			s.buffer = append(slices.Grow(s.buffer[:0], size), s.rest...)
			s.rest = s.buffer
		}
		var n int
		n, s.err = s.source.Read(s.rest[had:cap(s.rest)])
		if s.rest = s.rest[:had+n]; n > 0 {
			return true
		}
	}
	return false
}

// peek returns up to maxRun bytes of the next run of whitespace, or of anything else. They are valid until the
// next call of peek.
func (s *scanner) peek(space bool) []byte {
	n := 0
	for {
		for end := min(len(s.rest), maxRun); n < end && isSpace(s.rest[n]) == space; {
			n++
		}
		if n < len(s.rest) || n == maxRun || !s.fill() {
			return s.rest[:n]
		}
	}
}

// skipSpace passes over n bytes of whitespace that peek has returned.
func (s *scanner) skipSpace(n int) {
	s.lines += bytes.Count(s.rest[:n], []byte{'\n'})
	s.rest = s.rest[n:]
}

func (s *scanner) skipAllSpace() {
	for n := maxRun; n == maxRun; s.skipSpace(n) {
		n = len(s.peek(true))
	}
}

func (s *scanner) skipPrefix(prefix string) {
	for more := true; more && len(s.rest) < len(prefix); {
		more = s.fill()
	}
	s.rest = bytes.TrimPrefix(s.rest, []byte(prefix))
}

// spaceAndWord returns the start of the next whitespace and the word after it, enough to quote.
func (s *scanner) spaceAndWord() string {
	space := s.peek(true)
	text := string(space[:min(len(space), margin)])
	s.skipSpace(len(space))
	word := s.peek(false)
	return text + string(word[:min(len(word), margin)])
}

func (s *scanner) failure() error {
	if errors.Is(s.err, io.EOF) {
		return nil
	}
	return s.err
}
