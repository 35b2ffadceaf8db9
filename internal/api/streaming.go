package api

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"
)

// heartbeatInterval is how often a long-running request has its key checked again and, if it streams, is sent a
// heartbeat.
const heartbeatInterval = 5 * time.Second

// transferWeight is how many streams an upload or a download counts as. With the default limits, it keeps the memory of
// all transfers under 200 MiB.
const transferWeight = 10

var errStopping = newProblem(http.StatusServiceUnavailable, "unavailable", "this server is stopping; ask again")

// beginStream sends the headers of a streamed response, unless they have been sent already. Within longRunning, the
// heartbeat text is sent periodically between items.
func (c *call) beginStream(contentType, heartbeat string) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.status == 0 {
		c.Header().Set("Content-Type", contentType)
		c.Header().Set("X-Accel-Buffering", "no")
		c.WriteHeader(http.StatusOK)
		c.heartbeat = heartbeat
	}
}

// writeAndFlush writes one item of a stream and flushes it to the client.
func (c *call) writeAndFlush(write func() error) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.upgraded {
		return nil
	}
	controller := http.NewResponseController(c)
	if err := write(); err != nil || c.status == 0 {
		return err
	}
	_ = controller.SetWriteDeadline(time.Now().Add(idleTimeout))
	if err := controller.Flush(); err != nil {
		return errors.Join(errClientGone, err)
	}
	return controller.SetWriteDeadline(time.Time{})
}

// longRunning runs a part of a request that may take long, such as a wait or a stream. The work counts against the
// limits on open streams. Its context is cancelled when the server stops or the key is revoked or expires, and the
// error then says which. Calls may be nested.
func (c *call) longRunning(ctx context.Context, work func(context.Context) error) error {
	if c.inLongRunning {
		return work(ctx)
	}
	closeStream, err := c.server.auth.openStream(c.digest, 1)
	if err != nil {
		return err
	}
	defer closeStream()
	c.inLongRunning = true
	defer func() { c.inLongRunning = false }()
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watching.Go(func() { cancel(c.keepAlive(ctx)) })
	if err = work(ctx); err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// transfer runs an upload or a download. It counts against the limits on open streams. Unlike a stream it cannot be
// resumed, so it goes on when the server is told to stop.
func (c *call) transfer(work func() error) error {
	closeStream, err := c.server.auth.openStream(c.digest, transferWeight)
	if err != nil {
		c.Header().Set("Connection", "close") // Idle connections of refused clients would take memory that no limit counts.
		return err
	}
	defer closeStream()
	return work()
}

// keepAlive checks the key and sends a heartbeat at each heartbeatInterval until ctx ends. An error is the reason to
// end the request.
func (c *call) keepAlive(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-c.server.stopping:
			return errStopping
		case <-time.After(heartbeatInterval):
		}
		if _, err := c.server.auth.activeKey(ctx, c.digest); err != nil {
			return err
		}
		if err := c.writeAndFlush(func() (err error) {
			if c.heartbeat != "" {
				_, err = c.Write([]byte(c.heartbeat))
			}
			return err
		}); err != nil {
			return err
		}
	}
}

// flushingCall is the writer for a library that streams by itself. Its writes exclude those of keepAlive.
type flushingCall struct{ *call }

func (c flushingCall) WriteHeader(status int) {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.call.WriteHeader(status)
}

func (c flushingCall) Write(p []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	return c.call.Write(p)
}

func (c flushingCall) Flush() {
	_ = c.writeAndFlush(func() error { return nil }) // The next write fails too.
}
