// Package tunnel carries many streams over one connection, beside any other frames of its user's.
//
// A frame is a Kind byte, a big-endian uint32 length and a payload.
package tunnel

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
)

const (
	// MaxData bounds the payload of a frame of raw bytes.
	MaxData = 64 << 10

	headerSize = 5
)

// Kind says what a frame carries.
type Kind byte

// The frames of a Tunnel, in either direction. They act at once, and each starts with a stream's number.
const (
	KindOpen   Kind = iota + 80 // what the stream is for
	KindFlow                    // raw bytes; none ends the direction
	KindCredit                  // a uint32: that many more bytes may be sent
	KindAbort                   // nothing more; the stream is reset
)

// Tunnelled reports whether a frame of this kind is for a Tunnel.
func (k Kind) Tunnelled() bool { return k >= KindOpen && k <= KindAbort }

// Frame is one message.
type Frame struct {
	Kind    Kind
	Payload []byte
}

// Reader reads frames of a bounded size.
type Reader struct {
	in      *bufio.Reader
	limit   uint32
	payload []byte
}

// NewReader refuses frames whose payload is longer than limit.
func NewReader(in io.Reader, limit uint32) *Reader {
	return &Reader{in: bufio.NewReaderSize(in, 16<<10), limit: limit}
}

// Next returns a frame whose payload is valid until the next call. The error is io.EOF only between frames.
func (r *Reader) Next() (Frame, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r.in, header[:]); err != nil {
		return Frame{}, err
	}
	size := binary.BigEndian.Uint32(header[1:])
	if size > r.limit {
		return Frame{}, fmt.Errorf("a frame of %d bytes passes the limit of %d", size, r.limit)
	}
	r.payload = slices.Grow(r.payload[:0], int(size))[:size]
	if _, err := io.ReadFull(r.in, r.payload); errors.Is(err, io.EOF) {
		return Frame{}, io.ErrUnexpectedEOF
	} else if err != nil {
		return Frame{}, err
	}
	return Frame{Kind(header[0]), r.payload}, nil
}

// Writer gathers frames into few writes, since each one wakes the other end, and perhaps the container
// engine. It is safe for concurrent use. After a failed write, Flush keeps returning that error.
type Writer struct {
	mu  sync.Mutex
	out *bufio.Writer
}

// NewWriter returns a Writer to out.
func NewWriter(out io.Writer) *Writer {
	return &Writer{out: bufio.NewWriterSize(out, MaxData+headerSize)}
}

// Queue adds a frame, and writes only if the buffer fills.
func (w *Writer) Queue(frame Frame) { w.queue(frame.Kind, nil, frame.Payload) }

func (w *Writer) queue(kind Kind, head, rest []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	header := append(w.out.AvailableBuffer(), byte(kind))
	_, _ = w.out.Write(append(binary.BigEndian.AppendUint32(header, uint32(len(head)+len(rest))), head...))
	_, _ = w.out.Write(rest)
}

// Flush writes what is queued.
func (w *Writer) Flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.out.Flush()
}

// Send queues a frame and flushes.
func (w *Writer) Send(frame Frame) error {
	w.Queue(frame)
	return w.Flush()
}
