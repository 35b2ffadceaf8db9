package api

import (
	"context"
	"net/http"
	"sync"
	"time"
)

// Together these bound how long a request waits for a database that has stopped answering.
const (
	probeInterval = 500 * time.Millisecond
	probeTimeout  = 3 * time.Second
)

var errStalled = newProblem(http.StatusServiceUnavailable, "unavailable",
	"the database does not answer, and may or may not have done what was asked")

// activeCalls holds the requests under way, so that they can be answered when Postgres stalls. A deadline on each
// request could not tell that from a long wait or a slow query.
type activeCalls struct {
	mu      sync.Mutex
	cancels map[*call]context.CancelCauseFunc
}

// add returns the context of a call, which lasts until remove is called.
func (a *activeCalls) add(ctx context.Context, c *call) (_ context.Context, remove func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.cancels[c] = cancel
	return ctx, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.cancels, c)
		cancel(nil)
	}
}

// interrupt ends the calls whose clients wait for a status. An upload or an answer that is under way goes on, since the
// database may be back before it is needed.
func (a *activeCalls) interrupt() (interrupted int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for c, cancel := range a.cancels {
		if !c.receiving.Load() && !c.answering.Load() {
			cancel(errStalled)
			interrupted++
		}
	}
	return interrupted
}

func (s *Server) watchDatabase(ctx context.Context) {
	s.Store.WatchForStalls(ctx, probeInterval, probeTimeout, func() {
		s.Logger.Warn("Postgres does not answer", "within", probeTimeout, "requests_ended", s.active.interrupt())
	})
}
