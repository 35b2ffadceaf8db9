package tunnel

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"net"
	"sync"
)

const (
	// MaxStreams is how many streams an end may have open. The other end breaks off at four times as many.
	MaxStreams = 1024
	// window is how many bytes of a stream may be unread.
	window = 512 << 10
	idSize = 4
)

var (
	// ErrReset says that a stream was cut off, at either end or between them.
	ErrReset  = errors.New("the connection was reset")
	errTunnel = errors.New("the tunnel's protocol was broken")
)

// Tunnel carries streams beside the other frames. Each has its own window, so that a slow one holds up
// nothing else, and can be half closed or reset, as a TCP connection can.
type Tunnel struct {
	out   *Writer
	serve func(*Stream, []byte)

	mu      sync.Mutex
	streams map[uint32]*Stream
	last    uint32
	serving int
	broken  bool
}

// End tells a connection's two ends apart, so that they never give their streams the same number.
type End uint32

// The ends.
const (
	Client End = iota
	Server
)

// New calls serve, in a goroutine of its own, for each stream that the other end opens, and then closes the stream.
// With a nil serve, the other end may open none.
func New(out *Writer, end End, serve func(s *Stream, purpose []byte)) *Tunnel {
	return &Tunnel{out: out, serve: serve, streams: map[uint32]*Stream{}, last: uint32(end)}
}

// Open starts a stream, which must be closed. If the connection is broken, so is the stream.
func (t *Tunnel) Open(purpose []byte) *Stream {
	t.mu.Lock()
	t.last += 2
	s := t.add(t.last)
	s.reset = t.broken
	t.mu.Unlock()
	_ = s.send(KindOpen, purpose) // Whoever reads the connection finds out, and calls Break.
	return s
}

// Streams counts those that are open.
func (t *Tunnel) Streams() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.streams)
}

func (t *Tunnel) add(id uint32) *Stream {
	s := &Stream{tunnel: t, id: id, credit: window, room: window}
	s.changed.L, t.streams[id] = &s.mu, s
	return s
}

// Receive takes a frame whose kind is Tunnelled. It never waits for a reader or a writer.
func (t *Tunnel) Receive(frame Frame) error {
	if len(frame.Payload) < idSize {
		return errTunnel
	}
	id, rest := binary.BigEndian.Uint32(frame.Payload), frame.Payload[idSize:]
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.streams[id]
	if frame.Kind != KindOpen {
		if s == nil {
			return nil // It was closed here while the frame was on its way.
		}
		return s.receive(frame.Kind, rest)
	}
	// The other end forgets a stream a moment before its server here has returned.
	if s != nil || t.serve == nil || t.serving >= 4*MaxStreams || id%2 == t.last%2 {
		return errTunnel
	}
	s, purpose := t.add(id), bytes.Clone(rest)
	t.serving++
	go func() {
		t.serve(s, purpose)
		_ = s.Close()
		t.mu.Lock()
		defer t.mu.Unlock()
		t.serving--
	}()
	return nil
}

// Break resets every stream, once the other end has gone.
func (t *Tunnel) Break() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.broken = true
	for s := range maps.Values(t.streams) {
		_ = s.receive(KindAbort, nil)
	}
}

// Stream is one connection. One goroutine may read while another writes, and any may close it.
type Stream struct {
	tunnel *Tunnel
	id     uint32

	mu      sync.Mutex
	changed sync.Cond
	unread  bytes.Buffer
	// credit is how many bytes this end may still send, and room how many the other may. owed counts the bytes
	// that were read here and not yet returned to the other end as credit.
	credit, room, owed int

	gotEnd, sentEnd, reset, closed bool
}

func (s *Stream) receive(kind Kind, data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.changed.Broadcast()
	switch {
	case kind == KindAbort:
		s.reset = true
	case kind == KindCredit && len(data) == 4 && int64(binary.BigEndian.Uint32(data)) <= int64(window-s.credit):
		s.credit += int(binary.BigEndian.Uint32(data))
	case kind == KindFlow && len(data) <= s.room && !s.gotEnd:
		s.room, s.gotEnd = s.room-len(data), len(data) == 0
		s.unread.Write(data)
	default:
		return errTunnel
	}
	return nil
}

func (s *Stream) send(kind Kind, data []byte) error {
	s.tunnel.out.queue(kind, binary.BigEndian.AppendUint32(nil, s.id), data)
	return s.tunnel.out.Flush()
}

// Read gives what arrived before a reset, and then the error.
func (s *Stream) Read(p []byte) (int, error) {
	s.mu.Lock()
	for s.unread.Len() == 0 && !s.gotEnd && !s.reset && !s.closed {
		s.changed.Wait()
	}
	n, err := s.unread.Read(p)
	if errors.Is(err, io.EOF) && (s.closed || !s.gotEnd) {
		err = ErrReset
	}
	told := 0
	if s.owed += n; s.owed >= window/2 {
		told, s.owed, s.room = s.owed, 0, s.room+s.owed
	}
	s.mu.Unlock()
	if told > 0 {
		err = s.send(KindCredit, binary.BigEndian.AppendUint32(nil, uint32(told)))
	}
	return n, err
}

func (s *Stream) Write(p []byte) (written int, err error) {
	for written < len(p) {
		s.mu.Lock()
		for s.credit == 0 && !s.reset && !s.closed {
			s.changed.Wait()
		}
		n, over := min(len(p)-written, s.credit, MaxData-idSize), s.reset || s.closed || s.sentEnd
		s.credit -= n
		s.mu.Unlock()
		if over {
			return written, ErrReset
		}
		if err := s.send(KindFlow, p[written:written+n]); err != nil {
			return written, err
		}
		written += n
	}
	return written, nil
}

// CloseWrite tells the other end that no more follows.
func (s *Stream) CloseWrite() error {
	s.mu.Lock()
	over := s.reset || s.closed || s.sentEnd
	s.sentEnd = true
	s.mu.Unlock()
	if over {
		return net.ErrClosed
	}
	return s.send(KindFlow, nil)
}

// Reset cuts the stream off. Unlike Close, it lets what has arrived be read.
func (s *Stream) Reset() error {
	_ = s.receive(KindAbort, nil)
	return s.send(KindAbort, nil)
}

// Close resets the stream, unless both directions have ended.
func (s *Stream) Close() error {
	s.mu.Lock()
	first, quiet := !s.closed, s.reset || (s.gotEnd && s.sentEnd)
	s.closed, s.unread = true, bytes.Buffer{}
	s.changed.Broadcast()
	s.mu.Unlock()
	if !first {
		return nil
	}
	s.tunnel.mu.Lock()
	delete(s.tunnel.streams, s.id)
	s.tunnel.mu.Unlock()
	if quiet {
		return nil
	}
	return s.send(KindAbort, nil)
}
