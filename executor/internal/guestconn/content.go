package guestconn

import (
	"context"
	"io"
	"strings"
	"sync"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

// Content is bytes that can be read any number of times.
type Content interface {
	Size() int64
	Open(ctx context.Context) (io.ReadCloser, error)
}

// Text is Content in memory.
type Text string

// Size implements Content.
func (t Text) Size() int64 { return int64(len(t)) }

// Open implements Content.
func (t Text) Open(context.Context) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(string(t))), nil
}

// ReadText returns the start of some content, up to limit bytes.
func ReadText(ctx context.Context, content Content, limit int64) (string, error) {
	reader, err := content.Open(ctx)
	if err != nil {
		return "", err
	}
	defer reader.Close()
	text := make([]byte, min(content.Size(), limit))
	_, err = io.ReadFull(reader, text)
	return string(text), err
}

// piece has room for the payload of one frame.
type piece = [wire.MaxData]byte

var pieces = sync.Pool{New: func() any { return new(piece) }}

func newPiece() *piece {
	p, _ := pieces.Get().(*piece)
	return p
}

// fill reads until the buffer is full or the reader ends. Unlike io.ReadFull, it never drops an error, nor takes
// a reader's own io.ErrUnexpectedEOF for its end.
func fill(reader io.Reader, buffer []byte) (n int, err error) {
	for n < len(buffer) && err == nil {
		var more int
		more, err = reader.Read(buffer[n:])
		n += more
	}
	return n, err
}
