package link

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// An end that has nothing to say sends an empty message at each keepAliveInterval, and one that has heard nothing
	// for silenceTimeout gives the other up.
	keepAliveInterval = time.Second
	silenceTimeout    = 10 * time.Second
	// maxPending is how much may wait to be published before Write blocks.
	maxPending = 256 << 10
)

var errPeerGone = errors.New("the other end has gone")

// conn is a byte stream over two channels of Redis. A message that is lost breaks the TLS connection on top of it.
type conn struct {
	redis        redis.UniversalClient
	subscription *redis.PubSub
	outChannel   string
	unread       strings.Reader

	// due is ready when there is something to publish, and sent is closed once nothing more will be.
	due, sent chan struct{}

	mu      sync.Mutex
	drained sync.Cond
	pending []byte
	closed  bool
}

// subscribe returns once Redis has confirmed the subscription. The caller must go on to call publish.
func subscribe(ctx context.Context, client redis.UniversalClient, inChannel, outChannel string) (*conn, error) {
	c := &conn{redis: client, subscription: client.Subscribe(ctx, inChannel), outChannel: outChannel, due: make(chan struct{}, 1), sent: make(chan struct{})}
	c.drained.L = &c.mu
	if _, err := c.subscription.ReceiveTimeout(ctx, silenceTimeout); err != nil {
		return nil, errors.Join(err, c.subscription.Close())
	}
	return c, nil
}

// receive waits for one message, which may be empty.
func (c *conn) receive(timeout time.Duration) error {
	received, err := c.subscription.ReceiveTimeout(context.Background(), timeout)
	if message, ok := received.(*redis.Message); ok {
		c.unread.Reset(message.Payload)
	}
	return err
}

func (c *conn) Read(p []byte) (int, error) {
	for c.unread.Len() == 0 {
		if err := c.receive(silenceTimeout); err != nil {
			return 0, errPeerGone
		}
	}
	return c.unread.Read(p)
}

// Write only gathers, since TLS writes in small records and each message costs a round trip.
func (c *conn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.pending) >= maxPending && !c.closed {
		c.drained.Wait()
	}
	if c.closed {
		return 0, errPeerGone
	}
	c.pending = append(c.pending, p...)
	c.wake()
	return len(p), nil
}

func (c *conn) wake() {
	select {
	case c.due <- struct{}{}:
	default:
	}
}

// publish sends what is written until the conn is closed or broken. Its first message greets the other end.
func (c *conn) publish() {
	defer close(c.sent)
	defer c.subscription.Close()
	// A cluster counts only the subscribers of one node.
	_, clustered := c.redis.(*redis.ClusterClient)
	for message, last := []byte{}, false; ; {
		ctx, cancel := context.WithTimeout(context.Background(), silenceTimeout)
		listeners, err := c.redis.Publish(ctx, c.outChannel, message).Result()
		if cancel(); last || err != nil || listeners == 0 && !clustered {
			c.stop()
			return
		}
		select {
		case <-c.due:
		case <-time.After(keepAliveInterval):
		}
		c.mu.Lock()
		message, c.pending, last = c.pending, message[:0], c.closed
		c.drained.Broadcast()
		c.mu.Unlock()
	}
}

func (c *conn) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.drained.Broadcast()
	c.wake()
}

// Close returns once what was written has been published.
func (c *conn) Close() error {
	c.stop()
	<-c.sent
	return nil
}
