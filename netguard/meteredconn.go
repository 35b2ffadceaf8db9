package netguard

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// meteredConn is a connection whose bytes count against its session's limit. It reports its totals when it closes.
type meteredConn struct {
	upstream
	session      *Session
	entry        Entry
	in, out      atomic.Int64
	hitByteLimit atomic.Bool

	// Reads and writes hold mu for reading, so that Close can wait until their bytes are counted.
	mu       sync.RWMutex
	cleanups []func()
}

var errOutOfBytes = errors.New("the job has moved as many bytes as it may")

func (l *meteredConn) Read(p []byte) (int, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	n, err := l.upstream.Read(p)
	if granted := l.session.takeBytes(n); granted < n {
		l.hitByteLimit.Store(true)
		n, err = granted, errOutOfBytes
	}
	l.in.Add(int64(n))
	return n, err
}

func (l *meteredConn) Write(p []byte) (int, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	n, err := l.upstream.Write(p[:l.session.takeBytes(len(p))])
	if l.out.Add(int64(n)); err == nil && n < len(p) {
		l.hitByteLimit.Store(true)
		err = errOutOfBytes
	}
	return n, err
}

func (l *meteredConn) Close() error {
	err := l.upstream.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cleanups == nil {
		return err
	}
	l.entry.BytesIn, l.entry.BytesOut, l.entry.Closed = l.in.Load(), l.out.Load(), time.Now()
	if l.session.reportConnection(&l.entry); l.hitByteLimit.Load() {
		l.session.reportRefusal(Entry{
			Destination: l.entry.Destination, Port: l.entry.Port, Credential: l.entry.Credential, Decision: Denied, Reason: l.session.byteLimitReason(),
		})
	}
	l.release()
	return err
}

func (l *meteredConn) release() {
	for _, undo := range slices.Backward(l.cleanups) {
		undo()
	}
	l.cleanups = nil
}
