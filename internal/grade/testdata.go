package grade

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/transform"

	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/job"
)

type opener = func(context.Context) (io.ReadCloser, error)

// hashOf returns the hash of test data that is given as text or as a blob.
func hashOf(text string, blob *job.Blob) string {
	if blob != nil {
		return blob.SHA256
	}
	return hexSum(text)
}

// contentFacts is what scanContent learns by reading some content once.
type contentFacts struct {
	job.Blob
	// start holds the first bytes, and last the last one.
	start         []byte
	last          byte
	hasNUL, hasCR bool
}

func (s *contentFacts) Write(p []byte) (int, error) {
	if len(p) > 0 {
		s.start, s.last = append(s.start, p[:min(len(p), len("\uFEFF")-len(s.start))]...), p[len(p)-1]
	}
	s.hasNUL, s.hasCR = s.hasNUL || bytes.IndexByte(p, 0) >= 0, s.hasCR || bytes.IndexByte(p, '\r') >= 0
	return len(p), nil
}

func scanContent(open opener) (contentFacts, error) {
	content, err := open(context.Background())
	if err != nil {
		return contentFacts{}, err
	}
	defer content.Close()
	s, sum := contentFacts{}, sha256.New()
	size, err := spool.Copy(io.MultiWriter(&s, sum), io.LimitReader(content, int64(job.MaxTestData)+1))
	s.Blob = job.Blob{SHA256: hex.EncodeToString(sum.Sum(nil)), Size: size, Open: open}
	return s, err
}

// filtered returns an opener of content that has passed through a filter.
func filtered(open opener, filter func(io.Reader) io.Reader) opener {
	return func(ctx context.Context) (io.ReadCloser, error) {
		content, err := open(ctx)
		if err != nil {
			return nil, err
		}
		return struct {
			io.Reader
			io.Closer
		}{filter(content), content}, nil
	}
}

// normalisedBlob is normaliseText for a file that is not held in memory. It also reports whether that changed anything.
func (f file) normalisedBlob() (blob *job.Blob, changed bool, err error) {
	raw, err := scanContent(func(context.Context) (io.ReadCloser, error) { return f.open() })
	text := raw
	if marked := hasByteOrderMark(string(raw.start)); err == nil && (marked || raw.hasCR && !raw.hasNUL) {
		text, err = scanContent(filtered(raw.Open, func(content io.Reader) io.Reader {
			return transform.NewReader(content, transform.Chain(byteOrderMark(), lineEnds{}))
		}))
	}
	if err != nil {
		return nil, false, fmt.Errorf("%s: %w", f.name, withoutPath(err))
	} else if text.hasNUL {
		text = raw
	}
	return &text.Blob, text.SHA256 != raw.SHA256, nil
}

// addFinalNewline replaces a blob that does not end its last line, and reports whether it did.
func addFinalNewline(blob *job.Blob) (bool, error) {
	s, err := scanContent(blob.Open)
	if err != nil || s.Size == 0 || s.last == '\n' {
		return false, err
	}
	s, err = scanContent(filtered(blob.Open, func(content io.Reader) io.Reader { return io.MultiReader(content, strings.NewReader("\n")) }))
	*blob = s.Blob
	return true, err
}

// lineEnds is a transformer from CR LF to LF.
type lineEnds struct{ transform.NopResetter }

func (lineEnds) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	for ; nSrc < len(src); nSrc++ {
		switch c, isLast := src[nSrc], nSrc == len(src)-1; {
		case c == '\r' && isLast && !atEOF:
			return nDst, nSrc, transform.ErrShortSrc
		case c == '\r' && !isLast && src[nSrc+1] == '\n':
		case nDst == len(dst):
			return nDst, nSrc, transform.ErrShortDst
		default:
			dst[nDst] = c
			nDst++
		}
	}
	return nDst, nSrc, nil
}
