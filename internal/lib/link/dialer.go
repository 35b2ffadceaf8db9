// Package link carries streams between two processes that share only a Redis, so that neither needs an open port.
//
// The streams are those of package tunnel, inside TLS, over Redis's publish and subscribe. Redis stores none of it and
// can read none of it. A dialer must learn the listener's certificate by some other way.
package link

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/singleflight"

	"github.com/sandtrail/sandtrail/internal/lib/relay"
	"github.com/sandtrail/sandtrail/internal/lib/tunnel"
)

const (
	prefix = "sandtrail:link:"
	// A dialer asks so many times, this far apart, before it gives a listener up.
	dialTries    = 8
	dialInterval = 250 * time.Millisecond
	// maxStreams is how many streams share a link. Further ones get another.
	maxStreams = tunnel.MaxStreams
)

// errNoAnswer says that nothing listens under a name.
var errNoAnswer = errors.New("it does not answer through Redis")

// Dialer keeps its links to each listener open. It is safe for concurrent use.
type Dialer struct {
	redis    redis.UniversalClient
	dialling singleflight.Group
	tasks    sync.WaitGroup

	mu    sync.Mutex
	links map[string][]*link
}

type link struct {
	conn   *tls.Conn
	tunnel *tunnel.Tunnel
}

// NewDialer returns a Dialer, which must be closed.
func NewDialer(client redis.UniversalClient) *Dialer {
	return &Dialer{redis: client, links: map[string][]*link{}}
}

// Dial opens a stream to the listener that has a name and a certificate.
func (d *Dialer) Dial(ctx context.Context, name string, certificate, purpose []byte) (*tunnel.Stream, error) {
	for {
		if l := d.find(name); l != nil {
			return l.tunnel.Open(purpose), nil
		}
		select {
		case dialled := <-d.dialling.DoChan(name, func() (any, error) { return nil, d.connect(name, certificate) }):
			if dialled.Err != nil {
				return nil, dialled.Err
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (d *Dialer) find(name string) *link {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, l := range d.links[name] {
		if l.tunnel.Streams() < maxStreams {
			return l
		}
	}
	return nil
}

func (d *Dialer) connect(name string, certificate []byte) error {
	ctx, cancel := context.WithTimeout(context.Background(), silenceTimeout)
	defer cancel()
	raw, err := d.call(ctx, name)
	if err != nil {
		return err
	}
	go raw.publish()
	l := &link{conn: tls.Client(relay.NetConn{ReadWriteCloser: raw}, &tls.Config{
		MinVersion: tls.VersionTLS13, DynamicRecordSizingDisabled: true,
		InsecureSkipVerify: true, // The certificate is pinned instead.
		VerifyConnection: func(state tls.ConnectionState) error {
			if !bytes.Equal(state.PeerCertificates[0].Raw, certificate) {
				return errors.New("another process answers in its place")
			}
			return nil
		},
	})}
	if err := l.conn.HandshakeContext(ctx); err != nil {
		return errors.Join(err, raw.Close())
	}
	l.tunnel = tunnel.New(tunnel.NewWriter(l.conn), tunnel.Client, nil)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.links == nil {
		return errors.Join(net.ErrClosed, raw.Close())
	}
	d.links[name] = append(d.links[name], l)
	d.tasks.Go(func() {
		l.run()
		d.mu.Lock()
		defer d.mu.Unlock()
		if rest := slices.DeleteFunc(d.links[name], func(other *link) bool { return other == l }); len(rest) > 0 {
			d.links[name] = rest
		} else {
			delete(d.links, name)
		}
	})
	return nil
}

// call returns once the listener has greeted on a new pair of channels.
func (d *Dialer) call(ctx context.Context, name string) (*conn, error) {
	id := rand.Text()
	c, err := subscribe(ctx, d.redis, prefix+id+":down", prefix+id+":up")
	if err != nil {
		return nil, err
	}
	for range dialTries {
		if err = d.redis.Publish(ctx, prefix+name, id).Err(); err != nil {
			break
		} else if c.receive(dialInterval) == nil {
			return c, nil
		}
	}
	return nil, errors.Join(cmp.Or(err, errNoAnswer), c.subscription.Close())
}

// run feeds the tunnel until the link breaks or is closed.
func (l *link) run() {
	defer l.conn.Close()
	defer l.tunnel.Break()
	for in := tunnel.NewReader(l.conn, tunnel.MaxData); ; {
		if frame, err := in.Next(); err != nil || l.tunnel.Receive(frame) != nil {
			return
		}
	}
}

// Close resets every stream.
func (d *Dialer) Close() {
	d.mu.Lock()
	all := d.links
	d.links = nil
	d.mu.Unlock()
	for _, links := range all {
		for _, l := range links {
			_ = l.conn.Close()
		}
	}
	d.tasks.Wait()
}
