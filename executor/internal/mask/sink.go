package mask

import (
	"io"
	"sync"

	"github.com/sandtrail/sandtrail/job"
)

// Sink takes what a job produces. executor.Sink and executor.FileSink document the methods.
type Sink interface {
	Output(phase job.Phase, stream job.Stream, data []byte)
	Security(event job.SecurityEvent)
	WriteFile(path string, content io.Reader) error
}

// Filter is a Sink that masks secrets before it passes anything on.
type Filter struct {
	secrets *Secrets
	next    Sink

	mu      sync.Mutex
	phase   job.Phase
	streams map[job.Stream]*masker
	buffer  []byte
}

// Filter returns a Filter in front of next.
func (s *Secrets) Filter(next Sink) *Filter {
	return &Filter{secrets: s, next: next, streams: map[job.Stream]*masker{}}
}

// Output holds back any bytes that may be the start of a secret, until more output or Flush decides.
func (f *Filter) Output(phase job.Phase, stream job.Stream, data []byte) {
	if f.secrets.Empty() {
		f.next.Output(phase, stream, data)
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.phase = phase; f.streams[stream] == nil {
		f.streams[stream] = f.secrets.newMasker()
	}
	f.streams[stream].extend(f.secrets.set.list())
	if f.buffer = f.streams[stream].write(f.buffer[:0], data); len(f.buffer) > 0 {
		f.next.Output(phase, stream, f.buffer)
	}
}

// Flush passes on what was held back, at a program's end. If the output was truncated, that is masked too,
// since it may be most of a secret.
func (f *Filter) Flush(truncated bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for stream, m := range f.streams {
		if rest := m.close(nil, truncated); len(rest) > 0 {
			f.next.Output(f.phase, stream, rest)
		}
	}
}

// Security implements Sink. Events hold no text of the job's.
func (f *Filter) Security(event job.SecurityEvent) { f.next.Security(event) }

// WriteFile implements Sink.
func (f *Filter) WriteFile(path string, content io.Reader) error {
	return f.next.WriteFile(f.secrets.Text(path), f.secrets.Reader(content))
}
