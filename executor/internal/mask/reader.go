package mask

import (
	"errors"
	"io"
)

// pieceSize is how much of a stream is masked at a time.
const pieceSize = 32 << 10

// Reader returns a reader of source with the secrets masked. If source fails, what may be the start of a secret
// is never returned.
func (s *Secrets) Reader(source io.Reader) io.Reader {
	if s.Empty() {
		return source
	}
	return &reader{source: source, masker: s.newMasker()}
}

// SameLengthReader is Reader that gives a star for each byte of a secret, so that sizes and offsets still hold.
func (s *Secrets) SameLengthReader(source io.Reader) io.Reader {
	if s.Empty() {
		return source
	}
	r := &reader{source: source, masker: s.newMasker()}
	r.masker.sameLength = true
	return r
}

type reader struct {
	source io.Reader
	masker *masker
	// unread is the part of masked that has not been returned yet.
	masked, unread []byte
	err            error
}

func (r *reader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 && r.err == nil && len(p) > 0 {
		var n int
		n, r.err = r.source.Read(p[:min(len(p), pieceSize)])
		if r.masked = r.masker.write(r.masked[:0], p[:n]); errors.Is(r.err, io.EOF) {
			r.masked = r.masker.close(r.masked, false)
		}
		r.unread = r.masked
	}
	if len(r.unread) == 0 {
		return 0, r.err
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}
