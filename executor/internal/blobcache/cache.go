// Package blobcache checks content against its hash, and keeps it for a tenant's next jobs.
package blobcache

import (
	"context"
	"io"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/sandtrail/sandtrail/internal/lib/checked"
	"github.com/sandtrail/sandtrail/internal/lib/spool"
)

const (
	// Content of up to smallSize is kept in memory, where it takes entryOverhead more, up to maxMemory in all.
	smallSize     = 8 << 10
	entryOverhead = 512
	maxMemory     = 24 << 20
	// maxFiles bounds the larger entries, each of which holds a descriptor.
	maxFiles = 8192
	// capacity is the cache's weight when it is full. An entry weighs its share of what it uses most of.
	capacity = 1 << 30
)

// key keeps tenants apart, so that none can tell what another has stored.
type key struct{ tenant, sha256 string }

// entry is closed by the last of its holders, which are the cache and each reader.
type entry struct {
	*spool.Spool
	holders atomic.Int64
}

// hold reports false if the entry has been closed.
func (e *entry) hold() bool {
	for {
		if n := e.holders.Load(); n == 0 || e.holders.CompareAndSwap(n, n+1) {
			return n > 0
		}
	}
}

func (e *entry) release() {
	if e.holders.Add(-1) == 0 {
		e.Close()
	}
}

// Cache is safe for concurrent use.
type Cache struct {
	dir     string
	entries *otter.Cache[key, *entry]
}

// New returns a Cache that keeps up to maxBytes in dir, beside what is being read. Content that has not been
// opened for the idle time is removed. The Cache must be closed.
func New(dir string, maxBytes int64, idle time.Duration) *Cache {
	files := float64(min(maxFiles, maxDescriptors()/4))
	return &Cache{dir, otter.Must(&otter.Options[key, *entry]{
		MaximumWeight: capacity, ExpiryCalculator: otter.ExpiryAccessing[key, *entry](idle),
		Weigher: func(_ key, e *entry) uint32 {
			share := float64(e.Size()+entryOverhead) / maxMemory
			if e.OnDisk() {
				share = max(float64(e.Size())/float64(maxBytes), 1/files)
			}
			return uint32(math.Ceil(min(share, 2) * capacity))
		},
		OnAtomicDeletion: func(event otter.DeletionEvent[key, *entry]) { event.Value.release() },
	})}
}

// Close removes all content.
func (c *Cache) Close() {
	c.entries.InvalidateAll()
	c.entries.StopAllGoroutines()
}

// Cached is a Blob that is read through a Cache.
type Cached struct {
	Blob
	cache  *Cache
	tenant string
}

// For returns a tenant's blob, which is fetched when it is first opened.
func (c *Cache) For(tenant string, blob Blob) Cached { return Cached{blob, c, tenant} }

// Measure is For for a blob whose size is not known. It fetches the content at once.
func (c *Cache) Measure(ctx context.Context, tenant string, blob Blob) (Cached, error) {
	blob.Bytes = checked.UnknownSize
	e, err := c.For(tenant, blob).acquire(ctx)
	if err != nil {
		return Cached{}, err
	}
	defer e.release()
	blob.Bytes = e.Size()
	return c.For(tenant, blob), nil
}

// Open returns once the whole content has been checked.
func (c Cached) Open(ctx context.Context) (io.ReadCloser, error) {
	e, err := c.acquire(ctx)
	if err != nil {
		return nil, err
	}
	content, err := e.Open(ctx)
	if err == nil && e.Size() != c.Bytes {
		err = checked.MismatchError{SHA256: c.SHA256}
	}
	if err != nil {
		e.release()
		return nil, err
	}
	return reader{content, sync.OnceFunc(e.release)}, nil
}

// acquire fetches what is missing once, however many ask for it. If that fails, each of the others tries for
// itself, since the failure may be only the first one's, such as its job being cancelled.
func (c Cached) acquire(ctx context.Context) (*entry, error) {
	for {
		fetched := false
		e, err := c.cache.entries.Get(ctx, key{c.tenant, c.SHA256}, otter.LoaderFunc[key, *entry](func(context.Context, key) (*entry, error) {
			fetched = true
			return c.fetch(ctx)
		}))
		switch {
		case fetched, err == nil && e.hold():
			return e, err
		case ctx.Err() != nil:
			return nil, ctx.Err()
		}
	}
}

// fetch returns an entry that both the cache and the caller hold, since the cache may drop it at once.
func (c Cached) fetch(ctx context.Context) (*entry, error) {
	source, err := c.Blob.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	e := &entry{Spool: spool.New(c.cache.dir, smallSize)}
	if _, err = io.Copy(e, source); err == nil {
		err = e.Trim()
	}
	if err != nil {
		e.Close()
		return nil, err
	}
	e.holders.Store(2)
	return e, nil
}

type reader struct {
	io.Reader
	release func()
}

func (r reader) Close() error {
	r.release()
	return nil
}
