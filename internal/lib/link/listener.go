package link

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/sandtrail/sandtrail/internal/lib/relay"
	"github.com/sandtrail/sandtrail/internal/lib/tunnel"
)

// maxLinks bounds a listener's connections to Redis, since any client of Redis can ask for a link.
const maxLinks = 512

// Listener accepts links from any dialer. It is for its user to check each stream's purpose.
type Listener struct {
	// Certificate is what a dialer must know. Each Listener has its own.
	Certificate []byte

	redis        redis.UniversalClient
	config       *tls.Config
	serve        func(*tunnel.Stream, []byte)
	subscription *redis.PubSub
	stop         context.CancelFunc
	tasks        sync.WaitGroup

	mu sync.Mutex
	// accepted has the id of each link, since a dialer repeats its request.
	accepted map[string]bool
}

// Listen calls serve for each stream, as tunnel.New does. The Listener must be closed.
func Listen(client redis.UniversalClient, name string, serve func(s *tunnel.Stream, purpose []byte)) (*Listener, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	l := &Listener{redis: client, serve: serve, accepted: map[string]bool{}}
	if l.Certificate, err = x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private); err != nil {
		return nil, err
	}
	l.config = &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{l.Certificate}, PrivateKey: private}},
		MinVersion:   tls.VersionTLS13, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
	}
	ctx, stop := context.WithCancel(context.Background())
	l.subscription, l.stop = client.Subscribe(ctx, prefix+name), stop
	l.tasks.Go(func() {
		for request := range l.subscription.Channel() {
			l.mu.Lock()
			if id := request.Payload; !l.accepted[id] && len(l.accepted) < maxLinks {
				l.accepted[id] = true
				l.tasks.Go(func() { l.accept(ctx, id) })
			}
			l.mu.Unlock()
		}
	})
	return l, nil
}

func (l *Listener) accept(ctx context.Context, id string) {
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.accepted, id)
	}()
	raw, err := subscribe(ctx, l.redis, prefix+id+":up", prefix+id+":down")
	if err != nil {
		return
	}
	go raw.publish()
	accepted := &link{conn: tls.Server(relay.NetConn{ReadWriteCloser: raw}, l.config)}
	accepted.tunnel = tunnel.New(tunnel.NewWriter(accepted.conn), tunnel.Server, l.serve)
	defer context.AfterFunc(ctx, func() { _ = accepted.conn.Close() })()
	accepted.run()
}

// Close resets every stream. It does not wait for their servers.
func (l *Listener) Close() {
	l.stop()
	_ = l.subscription.Close()
	l.tasks.Wait()
}
