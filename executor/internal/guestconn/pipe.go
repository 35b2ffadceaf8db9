package guestconn

import (
	"sync"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

// Pipe carries one program's output to another's input. Writing never blocks; the writer's output limit
// bounds what a Pipe holds.
type Pipe struct {
	// ready is signalled by each write, and taken by each read.
	ready, taken chan struct{}

	mu     sync.Mutex
	unread []byte
	closed bool
}

// NewPipe returns an empty, open Pipe.
func NewPipe() *Pipe { return &Pipe{ready: make(chan struct{}, 1), taken: make(chan struct{}, 1)} }

// Send copies data into the Pipe.
func (p *Pipe) Send(data []byte) { p.update(data, false) }

// Close ends the reader's input, once it has read what was sent.
func (p *Pipe) Close() { p.update(nil, true) }

func (p *Pipe) update(data []byte, closed bool) {
	p.mu.Lock()
	p.unread, p.closed = append(p.unread, data...), p.closed || closed
	p.mu.Unlock()
	signal(p.ready)
}

func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

func (p *Pipe) state() (backlog int, closed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.unread), p.closed
}

// take returns as much as fits in a frame, and whether that is the last of it.
func (p *Pipe) take() (data []byte, last bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := min(len(p.unread), wire.MaxData)
	data, p.unread = p.unread[:n:n], p.unread[n:]
	signal(p.taken)
	return data, p.closed && len(p.unread) == 0
}
