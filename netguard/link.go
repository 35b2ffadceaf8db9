package netguard

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// link is a connection that counts against a session, and is reported again when it closes.
type link struct {
	upstream
	session *Session
	entry   Entry
	in, out atomic.Int64
	cut     atomic.Bool

	// mu is shared by reads and writes, so that Close can wait for their counts.
	mu   sync.RWMutex
	undo []func()
}

var errOutOfBytes = errors.New("the job has moved as many bytes as it may")

func (l *link) Read(p []byte) (int, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	n, err := l.upstream.Read(p)
	if granted := l.session.spend(n); granted < n {
		l.cut.Store(true)
		n, err = granted, errOutOfBytes
	}
	l.in.Add(int64(n))
	return n, err
}

func (l *link) Write(p []byte) (int, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	n, err := l.upstream.Write(p[:l.session.spend(len(p))])
	if l.out.Add(int64(n)); err == nil && n < len(p) {
		l.cut.Store(true)
		err = errOutOfBytes
	}
	return n, err
}

func (l *link) Close() error {
	err := l.upstream.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.undo == nil {
		return err
	}
	l.entry.BytesIn, l.entry.BytesOut, l.entry.Closed = l.in.Load(), l.out.Load(), time.Now()
	if l.session.write(&l.entry); l.cut.Load() {
		l.session.refuse(Entry{
			Destination: l.entry.Destination, Port: l.entry.Port, Credential: l.entry.Credential, Decision: Denied, Reason: l.session.outOfBytes(),
		})
	}
	l.release()
	return err
}

func (l *link) release() {
	for _, undo := range slices.Backward(l.undo) {
		undo()
	}
	l.undo = nil
}
