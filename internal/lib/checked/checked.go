// Package checked checks content against its hash while it is read.
package checked

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"
)

// UnknownSize stands for the size of content of which only the hash is known.
const UnknownSize = -1

// MismatchError says that content is not what its hash names.
type MismatchError struct{ SHA256 string }

func (e MismatchError) Error() string { return e.SHA256 + " does not have its recorded hash" }

// IsMismatch reports whether an error is or wraps a MismatchError.
func IsMismatch(err error) bool { return errors.As(err, new(MismatchError)) }

// NewReader passes content on. If it does not have the hex SHA-256 hash and the size, the reader returns a
// MismatchError in place of the last bytes, so that nobody who knows the size can take it for whole.
func NewReader(content io.ReadCloser, hexHash string, size int64) io.ReadCloser {
	return &reader{ReadCloser: content, want: hexHash, size: size, hash: sha256.New()}
}

type reader struct {
	io.ReadCloser
	want       string
	size, read int64
	hash       hash.Hash
	// end is the result of every Read after the last.
	end error
}

func (r *reader) Read(p []byte) (int, error) {
	if r.end != nil {
		return 0, r.end
	}
	n, err := r.ReadCloser.Read(p)
	r.hash.Write(p[:n])
	r.read += int64(n)
	sized, longer := r.size != UnknownSize, false
	if sized && r.read == r.size && err == nil {
		var extra int
		extra, err = io.ReadFull(r.ReadCloser, make([]byte, 1))
		longer = extra > 0
	}
	switch {
	case longer || sized && r.read > r.size:
		r.end = MismatchError{r.want}
	case err == nil:
		return n, nil
	case err != io.EOF: //nolint:errorlint // A broken connection may wrap io.EOF, and is not the end.
		r.end = err
	case sized && r.read < r.size, hex.EncodeToString(r.hash.Sum(nil)) != r.want:
		r.end = MismatchError{r.want}
	default:
		r.end = io.EOF
		return n, r.end
	}
	return 0, r.end
}
