package netguard

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
)

// maskCredential replaces the credential with asterisks wherever the upstream echoes it, as some do in error messages.
func maskCredential(response *http.Response, token string) error {
	if token == "" {
		return nil
	}
	if maskHeader(response.Header, token); response.StatusCode != http.StatusSwitchingProtocols {
		response.Body = &maskingReader{ReadCloser: response.Body, token: []byte(token), atEnd: func() { maskHeader(response.Trailer, token) }}
	}
	return nil
}

func maskHeader(header http.Header, token string) {
	for _, values := range header {
		for i := range values {
			values[i] = strings.ReplaceAll(values[i], token, strings.Repeat("*", len(token)))
		}
	}
}

// maskingReader masks a token, which holds no white space, however the body is cut into reads. So it holds back the end
// of an unfinished word, and passes whole lines on at once. What it holds back depends only on the token's length:
// if it held back just what matches, a job could time the delay to guess the token byte by byte.
type maskingReader struct {
	io.ReadCloser
	token []byte
	// atEnd is called once the body has ended, which is when its trailers are known.
	atEnd func()
	// pending has been masked, and its last held bytes may not be returned yet.
	pending []byte
	held    int
	err     error
}

func (r *maskingReader) Read(p []byte) (int, error) {
	for len(r.pending) == r.held && r.err == nil && len(p) > 0 {
		var n int
		n, r.err = r.ReadCloser.Read(p)
		r.pending = bytes.ReplaceAll(append(r.pending, p[:n]...), r.token, bytes.Repeat([]byte("*"), len(r.token)))
		tail := r.pending[max(len(r.pending)-len(r.token)+1, 0):]
		if r.held = len(tail) - 1 - bytes.LastIndexAny(tail, " \t\r\n"); errors.Is(r.err, io.EOF) {
			r.held = 0
			r.atEnd()
		}
	}
	n := copy(p, r.pending[:len(r.pending)-r.held])
	if r.pending = r.pending[n:]; len(r.pending) > r.held {
		return n, nil
	}
	return n, r.err
}
