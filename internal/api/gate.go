package api

import (
	"context"
	"errors"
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
	// keyAge is how long a revoked or expired key may still be accepted.
	keyAge = time.Second
	// A key may save up this many seconds of its rate.
	burstSeconds = 4
	// An address may show this many unknown keys a second, since each costs a query.
	guessRate, guessBurst = 5, 50
	rememberedAddresses   = 10000
)

// gate knows who is asking, and how much they have asked of this replica.
type gate struct {
	Config
	flights singleflight.Group
	guesses *lru.Cache[netip.Addr, *rate.Limiter]

	mu sync.Mutex
	// accounts has only keys that exist, so callers cannot make it grow.
	accounts map[apikey.Digest]*account
	streams  int
}

// account is a key's use of this replica. The gate's mutex guards it.
type account struct {
	key     store.APIKey
	checked time.Time
	rate    *rate.Limiter
	streams int
}

func newGate(config Config) *gate {
	guesses, _ := lru.New[netip.Addr, *rate.Limiter](rememberedAddresses) // It fails only for a size below 1.
	return &gate{Config: config, guesses: guesses, accounts: map[apikey.Digest]*account{}}
}

func tokenOf(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	} else if strings.HasPrefix(r.URL.Path, judge0Prefix) {
		return strings.TrimSpace(r.Header.Get(judge0Header))
	}
	return ""
}

// enter returns the key of a request that may go on.
func (g *gate) enter(r *http.Request) (store.APIKey, apikey.Digest, error) {
	token := tokenOf(r)
	digest := apikey.DigestOf(token)
	if token == "" {
		return store.APIKey{}, digest, refuse(http.StatusUnauthorized, "no_key", "send a key in the header `Authorization: Bearer KEY`")
	}
	a, _ := g.account(digest)
	if a == nil && g.guessesOf(r).Tokens() < 1 {
		return store.APIKey{}, digest, refuse(http.StatusTooManyRequests, "rate_limited", "too many unknown keys have come from this address")
	}
	key, err := g.check(r.Context(), digest)
	if a, _ = g.account(digest); a == nil && errors.Is(err, errUnknownKey) {
		g.guessesOf(r).Allow()
	} else if err == nil && !a.rate.Allow() {
		err = refuse(http.StatusTooManyRequests, "rate_limited", "a key may make %d requests a second", g.Settings.Rate)
	}
	return key, digest, err
}

func (g *gate) guessesOf(r *http.Request) *rate.Limiter {
	from, _ := netip.ParseAddrPort(r.RemoteAddr)
	g.guesses.ContainsOrAdd(from.Addr(), rate.NewLimiter(guessRate, guessBurst))
	if limiter, kept := g.guesses.Get(from.Addr()); kept {
		return limiter
	}
	return rate.NewLimiter(guessRate, guessBurst)
}

// account returns nil for a key that has not been found before, and else also a copy to read.
func (g *gate) account(digest apikey.Digest) (*account, account) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if a := g.accounts[digest]; a != nil {
		return a, *a
	}
	return nil, account{}
}

var errUnknownKey = refuse(http.StatusUnauthorized, "bad_key", "the key is not known")

// check returns a key if it is active.
func (g *gate) check(ctx context.Context, digest apikey.Digest) (key store.APIKey, err error) {
	_, known := g.account(digest)
	if key = known.key; time.Since(known.checked) > keyAge {
		key, err = share(ctx, &g.flights, string(digest[:]), func(ctx context.Context) (store.APIKey, error) { return g.load(ctx, digest) })
	}
	switch {
	case errors.Is(err, store.ErrNoAPIKey):
		return key, errUnknownKey
	case err == nil && key.State != store.APIKeyActive:
		return key, refuse(http.StatusUnauthorized, "bad_key", "the key is %s", key.State)
	}
	return key, err
}

func (g *gate) load(ctx context.Context, digest apikey.Digest) (store.APIKey, error) {
	began := time.Now()
	key, err := g.Store.FindAPIKey(ctx, digest)
	if err != nil {
		return key, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.accounts[digest] == nil {
		g.accounts[digest] = &account{rate: rate.NewLimiter(rate.Limit(g.Settings.Rate), burstSeconds*g.Settings.Rate)}
	}
	g.accounts[digest].key, g.accounts[digest].checked = key, began
	return key, nil
}

// openStream counts a request that stays open, for a key that has entered.
func (g *gate) openStream(digest apikey.Digest) (closeStream func(), err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	a := g.accounts[digest]
	switch {
	case a.streams >= g.Settings.StreamsPerKey:
		return nil, refuse(http.StatusTooManyRequests, "too_many_streams", "a key may have %d streams and waits open at once", g.Settings.StreamsPerKey)
	case g.streams >= g.Settings.Streams:
		return nil, refuse(http.StatusTooManyRequests, "too_many_streams", "this server has as many streams and waits open as it may")
	}
	a.streams, g.streams = a.streams+1, g.streams+1
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		a.streams, g.streams = a.streams-1, g.streams-1
	}, nil
}

func (g *gate) openStreams() float64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return float64(g.streams)
}
