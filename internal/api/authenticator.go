package api

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/store"
)

const (
	// keyCacheTTL is how long a key is cached, and so how long it may still be accepted after it is revoked or expires.
	keyCacheTTL = time.Second
	// A key may make this many seconds' worth of requests in one burst.
	burstSeconds = 4
	// One address may present this many unknown keys a second, because each costs a database query.
	unknownKeyRate, unknownKeyBurst = 5, 50
	maxTrackedAddresses             = 10000
)

// authenticator identifies the key of each request, and enforces this replica's limits on request rates and open
// streams.
type authenticator struct {
	Config
	sharedReads        singleflight.Group
	unknownKeyLimiters *lru.Cache[netip.Addr, *rate.Limiter]

	mu sync.Mutex
	// usage holds only keys that exist in the database, so callers cannot make it grow.
	usage   map[apikey.Digest]*keyUsage
	streams int
}

// keyUsage is a cached key and its use of this replica. It is guarded by authenticator.mu.
type keyUsage struct {
	key      store.APIKey
	loadedAt time.Time
	limiter  *rate.Limiter
	streams  int
}

func newAuthenticator(config Config) *authenticator {
	limiters, _ := lru.New[netip.Addr, *rate.Limiter](maxTrackedAddresses) // It fails only for a size below 1.
	return &authenticator{Config: config, unknownKeyLimiters: limiters, usage: map[apikey.Digest]*keyUsage{}}
}

func bearerToken(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return socketToken(r)
}

var errManyUnknownKeys = newProblem(http.StatusTooManyRequests, "rate_limited", "too many unknown keys have come from this address")

func (auth *authenticator) unknownKeyLimiter(r *http.Request) *rate.Limiter {
	from, _ := netip.ParseAddrPort(r.RemoteAddr)
	auth.unknownKeyLimiters.ContainsOrAdd(from.Addr(), rate.NewLimiter(unknownKeyRate, unknownKeyBurst))
	if limiter, kept := auth.unknownKeyLimiters.Get(from.Addr()); kept {
		return limiter
	}
	return rate.NewLimiter(unknownKeyRate, unknownKeyBurst)
}

// usageOf returns a key's entry and a copy that is safe to read without the lock. The entry is nil if the key has never
// been loaded.
func (auth *authenticator) usageOf(digest apikey.Digest) (*keyUsage, keyUsage) {
	auth.mu.Lock()
	defer auth.mu.Unlock()
	if a := auth.usage[digest]; a != nil {
		return a, *a
	}
	return nil, keyUsage{}
}

var errUnknownKey = newProblem(http.StatusUnauthorized, "bad_key", "the key is not known")

// activeKey returns a key, from the cache if that is fresh, and fails unless the key is active.
func (auth *authenticator) activeKey(ctx context.Context, digest apikey.Digest) (key store.APIKey, err error) {
	_, known := auth.usageOf(digest)
	if key = known.key; time.Since(known.loadedAt) > keyCacheTTL {
		key, err = sharedRead(ctx, &auth.sharedReads, string(digest[:]), func(ctx context.Context) (store.APIKey, error) { return auth.loadKey(ctx, digest) })
	}
	switch {
	case errors.Is(err, store.ErrNoAPIKey):
		return key, errUnknownKey
	case err == nil && key.State != store.APIKeyActive:
		return key, newProblem(http.StatusUnauthorized, "bad_key", "the key is %s", key.State)
	}
	return key, err
}

func (auth *authenticator) loadKey(ctx context.Context, digest apikey.Digest) (store.APIKey, error) {
	began := time.Now()
	key, err := auth.Store.FindAPIKey(ctx, digest)
	if err != nil {
		return key, err
	}
	auth.mu.Lock()
	defer auth.mu.Unlock()
	if auth.usage[digest] == nil {
		// Single sign-on makes keys without end.
		maps.DeleteFunc(auth.usage, func(_ apikey.Digest, u *keyUsage) bool {
			return u.streams == 0 && u.key.ExpiresAt != nil && time.Since(*u.key.ExpiresAt) > time.Hour && time.Since(u.loadedAt) > time.Hour
		})
		auth.usage[digest] = &keyUsage{limiter: rate.NewLimiter(rate.Limit(auth.Settings.Rate), burstSeconds*auth.Settings.Rate)}
	}
	auth.usage[digest].key, auth.usage[digest].loadedAt = key, began
	return key, nil
}

// openStream counts a long-running request as weight streams against the limits, until closeStream is called. The key
// must have been admitted.
func (auth *authenticator) openStream(digest apikey.Digest, weight int) (closeStream func(), err error) {
	auth.mu.Lock()
	defer auth.mu.Unlock()
	a := auth.usage[digest]
	switch {
	case a == nil:
		return nil, errUnknownKey
	case a.streams >= auth.Settings.StreamsPerKey:
		return nil, newProblem(http.StatusTooManyRequests, "too_many_streams",
			"a key may have %d streams and waits open at once, and an upload or download counts as %d", auth.Settings.StreamsPerKey, transferWeight)
	case auth.streams >= auth.Settings.Streams:
		return nil, newProblem(http.StatusTooManyRequests, "too_many_streams", "this server has as many streams and waits open as it may")
	}
	a.streams, auth.streams = a.streams+weight, auth.streams+weight
	return func() {
		auth.mu.Lock()
		defer auth.mu.Unlock()
		a.streams, auth.streams = a.streams-weight, auth.streams-weight
	}, nil
}

func (auth *authenticator) openStreams() float64 {
	auth.mu.Lock()
	defer auth.mu.Unlock()
	return float64(auth.streams)
}
