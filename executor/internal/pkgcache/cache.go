// Package pkgcache keeps the sets of packages that were installed on demand, and checks what installers leave.
package pkgcache

import (
	"context"
	"slices"
	"sync"

	"github.com/sandtrail/sandtrail/job"
)

// Set is a folder of installed packages, which a backend holds under TreeID.
type Set struct {
	TreeID string
	// Versions is filled in by whoever installs the set.
	Versions []Package

	key string
	// settled is closed once the set is installed, or has been dropped.
	settled chan struct{}
	users   int
	dropped bool
}

// Cache keeps the sets that were used last. It is safe for concurrent use.
type Cache struct {
	size     int
	remove   func(treeID string)
	removals sync.WaitGroup

	mu sync.Mutex
	// sets is in order of use, oldest first.
	sets []*Set
}

// New returns a Cache of size sets. It calls remove, on a goroutine of its own, for each set that it evicts.
func New(size int, remove func(treeID string)) *Cache { return &Cache{size: size, remove: remove} }

// Acquire returns the set with a key, which must be released. If it is missing, one caller at a time installs it.
func (c *Cache) Acquire(ctx context.Context, key string, install func(*Set) error) (*Set, error) {
	for {
		set, isNew := c.use(key)
		if isNew {
			defer close(set.settled) //nolint:gocritic // This pass is the last.
			if err := install(set); err != nil {
				c.Release(set, true)
				return nil, err
			}
			return set, nil
		}
		select {
		case <-set.settled:
		case <-ctx.Done():
		}
		c.mu.Lock()
		usable := !set.dropped && ctx.Err() == nil
		c.mu.Unlock()
		if usable {
			return set, nil
		} else if c.Release(set, false); ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
}

// use adds a user to the set with a key, which it makes if there is none.
func (c *Cache) use(key string) (set *Set, isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := slices.IndexFunc(c.sets, func(s *Set) bool { return s.key == key })
	if at >= 0 {
		set = c.sets[at]
		c.sets = slices.Delete(c.sets, at, at+1)
	} else {
		set = &Set{TreeID: job.NewID().String(), key: key, settled: make(chan struct{})}
	}
	set.users, c.sets = set.users+1, append(c.sets, set)
	return set, at < 0
}

// Release ends one use of a set. With drop, the set is not used again. A set that was dropped, or is past the
// cache's size, is removed once nobody uses it.
func (c *Cache) Release(set *Set, drop bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	set.users, set.dropped = set.users-1, set.dropped || drop
	if c.sets = slices.DeleteFunc(c.sets, func(s *Set) bool { return s.dropped }); set.dropped && set.users == 0 {
		c.removals.Go(func() { c.remove(set.TreeID) })
	}
	excess := len(c.sets) - c.size
	c.sets = slices.DeleteFunc(c.sets, func(s *Set) bool {
		if excess <= 0 || s.users > 0 {
			return false
		}
		excess--
		c.removals.Go(func() { c.remove(s.TreeID) })
		return true
	})
}

// Wait returns once the removals under way have ended.
func (c *Cache) Wait() { c.removals.Wait() }
