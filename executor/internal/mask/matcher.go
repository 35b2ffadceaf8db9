package mask

import (
	"bytes"
	"cmp"
	"slices"
)

const stars = "***"

// secret is a value to mask, prepared for Knuth-Morris-Pratt matching.
type secret struct {
	name  string
	value []byte
	// border[n] is the length of the longest proper prefix of value[:n] that is also its suffix.
	border []int32
}

func newSecret(name, value string) *secret {
	s := &secret{name: name, value: []byte(value), border: make([]int32, len(value)+1)}
	for n := 1; n < len(value); n++ {
		s.border[n+1] = int32(s.advance(int(s.border[n]), value[n]))
	}
	return s
}

// advance returns how much of the value is matched after one more byte.
func (s *secret) advance(matched int, next byte) int {
	for matched > 0 && s.value[matched] != next {
		matched = int(s.border[matched])
	}
	if s.value[matched] == next {
		matched++
	}
	return matched
}

// span is the position of a match, counted from the first byte that the masker holds.
type span struct{ start, end int }

// masker replaces every secret in a stream, however the stream is cut into pieces and however the secrets
// overlap. It holds back only what may be the start of one, and its time is linear in the stream's length.
type masker struct {
	secrets []*secret
	// found is called with a secret's name at each match.
	found   func(name string)
	matched []int
	held    []byte
	spans   []span
	// covered is how many of the held bytes belong to a match whose stars were already written.
	covered int
	// sameLength gives a star for each byte of a secret.
	sameLength bool
}

func newMasker(secrets []*secret, found func(name string)) *masker {
	return &masker{secrets: secrets, found: found, matched: make([]int, len(secrets))}
}

// extend takes a list that starts with the masker's own secrets.
func (m *masker) extend(secrets []*secret) {
	m.secrets, m.matched = secrets, append(m.matched, make([]int, len(secrets)-len(m.secrets))...)
}

// write appends to out what is safe to pass on.
func (m *masker) write(out, data []byte) []byte {
	for i := range m.secrets {
		m.scan(i, data)
	}
	m.held = append(m.held, data...)
	return m.release(out, len(m.held)-slices.Max(m.matched))
}

func (m *masker) scan(which int, data []byte) {
	s, matched := m.secrets[which], m.matched[which]
	size, first := len(s.value), len(m.spans)
	for at := 0; at < len(data); at++ {
		if matched == 0 && len(data)-at >= size {
			if skip := bytes.Index(data[at:], s.value); skip >= 0 {
				at += skip
			} else if at = len(data) - size + 1; at == len(data) {
				break
			}
		}
		if matched = s.advance(matched, data[at]); matched < size {
			continue
		}
		matched = int(s.border[size])
		m.found(s.name)
		match := span{len(m.held) + at + 1 - size, len(m.held) + at + 1}
		if last := len(m.spans) - 1; last >= first && match.start < m.spans[last].end {
			m.spans[last].end = match.end
		} else {
			m.spans = append(m.spans, match)
		}
	}
	m.matched[which] = matched
}

// release passes on the first n held bytes, before which no further match can start.
func (m *masker) release(out []byte, n int) []byte {
	slices.SortFunc(m.spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	done, later := m.covered, m.spans[:0]
	base := len(out)
	// fill adds stars up to a position.
	fill := func(end int) {
		for m.sameLength && len(out) < base+min(end, n) {
			out = append(out, stars[0])
		}
	}
	fill(done)
	for _, s := range m.spans {
		switch {
		case s.start >= n:
			later = append(later, span{s.start - n, s.end - n})
			continue
		case s.start >= done:
			if out = append(out, m.held[done:s.start]...); !m.sameLength {
				out = append(out, stars...)
			}
		}
		done = max(done, s.end)
		fill(done)
	}
	out = append(out, m.held[min(done, n):n]...)
	m.held, m.spans, m.covered = m.held[:copy(m.held, m.held[n:])], later, max(done-n, 0)
	return out
}

// close passes on the rest. If the stream was cut short, what is held may be most of a secret, and is masked.
func (m *masker) close(out []byte, cut bool) []byte {
	if cut && len(m.held) > m.covered {
		m.spans = append(m.spans, span{0, len(m.held)})
	}
	clear(m.matched)
	return m.release(out, len(m.held))
}
