package queue

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

const dialTimeout = 5 * time.Second

// connector returns a function that makes a client for a URL.
func connector(u *url.URL) (func() redis.UniversalClient, error) {
	var topology string
	u.Scheme, topology, _ = strings.Cut(u.Scheme, "+")
	if !slices.Contains([]string{"redis", "rediss", "unix"}, u.Scheme) {
		return nil, errors.New("it must start with redis://, or rediss:// for TLS, or one of those with +sentinel or +cluster before the colon")
	}
	plain := &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	switch topology {
	case "":
		options, err := redis.ParseURL(u.String())
		return func() redis.UniversalClient {
			own := *options
			own.Protocol = protocol
			own.ContextTimeoutEnabled, own.MaintNotificationsConfig, own.DialerRetries = true, plain, 1
			return redis.NewClient(&own)
		}, err
	case "sentinel":
		options, err := redis.ParseFailoverURL(u.String())
		if err == nil && options.MasterName == "" {
			err = errors.New("a Sentinel URL needs master_name")
		}
		return func() redis.UniversalClient {
			own := *options
			own.Protocol = protocol
			own.ContextTimeoutEnabled, own.DialerRetries = true, 1
			own.Dialer = nodeDialer(own.TLSConfig, own.DialTimeout)
			return redis.NewFailoverClient(&own)
		}, err
	case "cluster":
		options, err := redis.ParseClusterURL(u.String())
		return func() redis.UniversalClient {
			own := *options
			own.Protocol = protocol
			own.ContextTimeoutEnabled, own.MaintNotificationsConfig, own.DialerRetries = true, plain, 1
			own.Dialer = nodeDialer(own.TLSConfig, own.DialTimeout)
			return redis.NewClusterClient(&own)
		}, err
	}
	return nil, fmt.Errorf("+%s is neither +sentinel nor +cluster", topology)
}

// nodeDialer returns nil without TLS. With it, a node's certificate must be for the node's own address, or else for the
// URL's first host, which is all that some managed services put in it.
func nodeDialer(first *tls.Config, timeout time.Duration) func(ctx context.Context, network, address string) (net.Conn, error) {
	if first == nil {
		return nil
	}
	own, plain := first.Clone(), &net.Dialer{Timeout: cmp.Or(timeout, dialTimeout)}
	own.ServerName = ""
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := (&tls.Dialer{NetDialer: plain, Config: own}).DialContext(ctx, network, address)
		if wrong, ok := errors.AsType[x509.HostnameError](err); ok && wrong.Certificate.VerifyHostname(first.ServerName) == nil {
			return (&tls.Dialer{NetDialer: plain, Config: first}).DialContext(ctx, network, address)
		}
		return conn, err
	}
}
