package spool

import (
	"io"
	"sync"
	"sync/atomic"
)

const (
	largeCopyBuffer, smallCopyBuffer = 128 << 10, 4 << 10
	maxLargeCopies                   = 32
)

var (
	copies      atomic.Int32
	copyBuffers = sync.Pool{New: func() any { return new([largeCopyBuffer]byte) }}
)

// Copy is io.Copy for a process that may have thousands of slow copies under way. Only the first few get a
// large buffer.
func Copy(to io.Writer, from io.Reader) (int64, error) {
	defer copies.Add(-1)
	if copies.Add(1) > maxLargeCopies {
		return io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, smallCopyBuffer))
	}
	buffer := copyBuffers.Get().(*[largeCopyBuffer]byte)
	defer copyBuffers.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, buffer[:])
}
