package executor

import (
	"container/list"
	"context"
	"sync"
	"time"
)

const (
	// cacheBytes bounds the test data and compiled validators that are kept between jobs.
	cacheBytes = 512 << 20
	// cacheIdle is how long they are kept unused, and so how long a copy can outlast its erasure.
	cacheIdle = 5 * time.Minute
	// entryCost is about what an entry takes beside its content.
	entryCost = 512
)

// cacheKey keeps tenants apart, so that none can tell what another has stored.
type cacheKey struct{ tenant, name string }

// cache holds files in memory. When it is full, the least recently used go.
type cache struct {
	mu      sync.Mutex
	most    int
	size    int
	entries map[cacheKey]*cached
	// order has the entries that are ready, most recently used first.
	order list.List
}

type cached struct {
	key   cacheKey
	ready chan struct{}
	files []file
	size  int
	place *list.Element
	idle  *time.Timer
}

func newCache(most int) *cache { return &cache{most: most, entries: map[cacheKey]*cached{}} }

// get makes what is missing, once however many ask. A failure is not kept, and is only its maker's.
func (c *cache) get(ctx context.Context, key cacheKey, build func() ([]file, error)) ([]file, error) {
	for {
		e, fresh, files := c.look(key)
		switch {
		case fresh:
			files, err := build()
			c.settle(e, files, err == nil)
			return files, err
		case e == nil:
			return files, nil
		}
		select {
		case <-e.ready:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// look returns the files, or else an entry that is under way, which is the caller's to settle if it is fresh.
func (c *cache) look(key cacheKey) (pending *cached, fresh bool, files []file) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch e := c.entries[key]; {
	case e == nil:
		c.entries[key] = &cached{key: key, ready: make(chan struct{})}
		return c.entries[key], true, nil
	case e.place == nil:
		return e, false, nil
	default:
		c.order.MoveToFront(e.place)
		e.idle.Reset(cacheIdle)
		return nil, false, e.files
	}
}

func (c *cache) settle(e *cached, files []file, keep bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer close(e.ready)
	if !keep {
		delete(c.entries, e.key)
		return
	}
	e.files, e.place = files, c.order.PushFront(e)
	for _, f := range files {
		e.size += len(f.content) + entryCost
	}
	e.idle = time.AfterFunc(cacheIdle, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.drop(e)
	})
	for c.size += e.size; c.size > c.most; {
		oldest, _ := c.order.Back().Value.(*cached)
		c.drop(oldest)
	}
}

func (c *cache) drop(e *cached) {
	if c.entries[e.key] == e {
		delete(c.entries, e.key)
		c.order.Remove(e.place)
		e.idle.Stop()
		c.size -= e.size
	}
}
