package netguard

import (
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// maxRefusals bounds the different refusals that a session reports one by one. The rest share an entry.
const maxRefusals = 100

// Decision is the outcome of an attempt to connect.
type Decision string

// The decisions. Failed means allowed, but not reached.
const (
	Allowed Decision = "allowed"
	Denied  Decision = "denied"
	Failed  Decision = "failed"
)

// Entry reports a connection or a refusal. It is reported when it begins, and again under the same Number
// when it has closed or been repeated.
type Entry struct {
	Number      int
	Destination string
	// Port is 0 if the name itself was refused.
	Port     uint16
	Address  netip.Addr
	Decision Decision
	Reason   string
	// Credential is the name of the one that was added to its requests.
	Credential string
	// Count is above 1 for a refusal or a failure that was repeated.
	Count             int64
	BytesIn, BytesOut int64
	Opened, Closed    time.Time
}

// Session applies one job's network limits and reports its connections. It is safe for concurrent use.
type Session struct {
	guard   *Guard
	report  func(Entry)
	limiter *rate.Limiter
	bytes   atomic.Int64

	mu       sync.Mutex
	open     int
	numbered int
	refusals []*Entry
}

// Begin returns a Session, which must be closed. report is called by one goroutine at a time, and must not block.
func (g *Guard) Begin(report func(Entry)) *Session {
	return &Session{guard: g, report: report, limiter: rate.NewLimiter(rate.Limit(g.limits.Rate), 4*g.limits.Rate)}
}

// Close reports the final counts of repeated refusals. Every Egress must have been closed first.
func (s *Session) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.refusals {
		if e.Count > 1 {
			s.report(*e)
		}
	}
	s.refusals = nil
}

// acquireConnection counts a new connection against the job's limits, until release is called.
func (s *Session) acquireConnection() (release func(), refusal string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch limits := s.guard.limits; {
	case s.bytes.Load() >= limits.Bytes:
		return nil, s.byteLimitReason()
	case s.open >= limits.Connections:
		return nil, fmt.Sprintf("the job has %d connections open, which is its limit; close some first", limits.Connections)
	case !s.limiter.Allow():
		return nil, fmt.Sprintf("the job opens more than %d connections a second; slow down, or reuse them", limits.Rate)
	}
	s.open++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.open--
	}, ""
}

// takeBytes charges n bytes to the job's limit, and returns how many of them are within it.
func (s *Session) takeBytes(n int) int {
	excess := s.bytes.Add(int64(n)) - s.guard.limits.Bytes
	return n - int(min(max(excess, 0), int64(n)))
}

func (s *Session) byteLimitReason() string {
	return fmt.Sprintf("the job has moved %d bytes, which is its limit", s.guard.limits.Bytes)
}

// reportConnection reports a connection, numbering it if it is new.
func (s *Session) reportConnection(e *Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.Number == 0 {
		s.numbered++
		e.Number = s.numbered
	}
	s.report(*e)
}

// reportRefusal reports a connection that was denied or failed. A repeat of an earlier one only raises that entry's
// count.
func (s *Session) reportRefusal(e Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	fold := func() bool {
		for _, seen := range s.refusals {
			if seen.Destination == e.Destination && seen.Port == e.Port && seen.Reason == e.Reason && seen.Credential == e.Credential {
				seen.Count, seen.Closed = seen.Count+1, now
				return true
			}
		}
		return false
	}
	if fold() {
		return
	}
	if len(s.refusals) >= maxRefusals {
		e = Entry{Destination: "*", Decision: e.Decision, Reason: fmt.Sprintf("further ones that were %s, past the first %d", e.Decision, maxRefusals)}
		if fold() {
			return
		}
	}
	s.numbered++
	e.Number, e.Count, e.Opened, e.Closed = s.numbered, 1, now, now
	s.refusals = append(s.refusals, &e)
	s.report(e)
}
