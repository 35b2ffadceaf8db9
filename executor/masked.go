package executor

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

// masked stands before a Sink, so that no secret reaches it.
type masked struct {
	Sink
	secrets []*secret

	mu      sync.Mutex
	counts  map[string]int64
	phase   job.Phase
	streams map[job.Stream]*masker
	buffer  []byte
}

// newMasked masks a job's secrets, and those that were known before.
func newMasked(sink Sink, known []*secret, given map[string]string) *masked {
	for name, value := range given {
		if value != "" && !slices.ContainsFunc(known, func(s *secret) bool { return string(s.value) == value }) {
			known = append(known, newSecret(name, value))
		}
	}
	return &masked{Sink: sink, secrets: known, counts: map[string]int64{}, streams: map[job.Stream]*masker{}}
}

func (m *masked) Output(phase job.Phase, stream job.Stream, data []byte) {
	if len(m.secrets) == 0 {
		m.Sink.Output(phase, stream, data)
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.phase = phase; m.streams[stream] == nil {
		m.streams[stream] = newMasker(m.secrets, m.counts)
	}
	if m.buffer = m.streams[stream].write(m.buffer[:0], data); len(m.buffer) > 0 {
		m.Sink.Output(phase, stream, m.buffer)
	}
}

// endPhase passes on what was held back. cut says that the program did not finish writing.
func (m *masked) endPhase(cut bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for stream, held := range m.streams {
		if rest := held.close(nil, cut); len(rest) > 0 {
			m.Sink.Output(m.phase, stream, rest)
		}
	}
}

func (m *masked) File(path, content string) { m.Sink.File(m.text(path), m.text(content)) }

func (m *masked) text(text string) string {
	if len(m.secrets) == 0 {
		return text
	}
	var (
		out   strings.Builder
		piece []byte
		one   = newMasker(m.secrets, m.counts)
	)
	for out.Grow(len(text)); text != ""; text = text[len(piece):] {
		piece = append(piece[:0], text[:min(len(text), wire.MaxData)]...)
		m.buffer = one.write(m.buffer[:0], piece)
		out.Write(m.buffer)
	}
	out.Write(one.close(nil, false))
	return out.String()
}

// maskedError keeps an error's identity and hides its secrets.
type maskedError struct {
	error
	text string
}

func (e maskedError) Error() string { return e.text }
func (e maskedError) Unwrap() error { return e.error }

// finish masks how an attempt ended, and reports which secrets were masked anywhere.
func (m *masked) finish(outcome job.Outcome, err error) (job.Outcome, error) {
	outcome.Message = m.text(outcome.Message)
	for i := range outcome.SkippedFiles {
		outcome.SkippedFiles[i].Path = m.text(outcome.SkippedFiles[i].Path)
	}
	if err != nil {
		err = maskedError{err, m.text(err.Error())}
	}
	for _, name := range slices.Sorted(maps.Keys(m.counts)) {
		m.Security(job.SecurityEvent{Type: job.SecretMasked, Secret: name, Count: m.counts[name]})
	}
	return outcome, err
}
