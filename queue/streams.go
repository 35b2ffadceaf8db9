package queue

import (
	"context"

	"github.com/sandtrail/sandtrail/internal/lib/link"
	"github.com/sandtrail/sandtrail/internal/lib/tunnel"
	"github.com/sandtrail/sandtrail/job"
)

// DialWorker opens a stream to a worker through Redis. It is for package client, and only within this module can the
// stream be of use.
func (q *Queue) DialWorker(ctx context.Context, worker job.ID, certificate, purpose []byte) (*tunnel.Stream, error) {
	return q.links.Dial(ctx, worker.String(), certificate, purpose)
}

// ListenAsWorker takes those streams. Close the Listener before the Queue.
func (q *Queue) ListenAsWorker(worker job.ID, serve func(s *tunnel.Stream, purpose []byte)) (*link.Listener, error) {
	return link.Listen(q.redis, worker.String(), serve)
}
