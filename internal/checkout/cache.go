package checkout

import (
	"context"
	"slices"
	"sync"

	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/job"
)

// maxTrees bounds the cache's open files.
const maxTrees = 256

// Cache keeps checkouts in files without names, which end with the process. It is safe for concurrent use.
type Cache struct {
	dir  string
	size int64

	mu sync.Mutex
	// entries is in order of use, oldest first.
	entries []*entry
	// fetching has a channel for each source that is being fetched, which is closed afterwards.
	fetching map[source]chan struct{}
}

// source is what checkouts must have in common for one to start from another.
type source struct {
	tenant, url, credential string
	depth                   int
}

type entry struct {
	*Tree
	source
	ref     string
	archive *spool.Spool
	// job is the one that fetched it.
	job     job.ID
	users   int
	dropped bool
}

// NewCache returns a Cache that keeps up to size bytes in dir, beside those that jobs are using.
func NewCache(dir string, size job.Size) *Cache {
	return &Cache{dir: dir, size: int64(size), fetching: map[source]chan struct{}{}}
}

// Checkout returns a repository's files as the server has them now. The caller must call release when it has done with
// them. A failure that is the repository's is an executor.Ended.
func (c *Cache) Checkout(ctx context.Context, r Request) (_ *Tree, release func(), err error) {
	from, commit := source{r.Tenant, r.Repo.URL, r.Repo.Credential, r.Repo.Depth}, resolve(ctx, r.Transport, r.Repo.Ref)
	for {
		c.mu.Lock()
		found := c.use(func(e *entry) bool { return e.source == from && e.ref == r.Repo.Ref && e.Commit == commit })
		other := c.fetching[from]
		if found == nil && other == nil {
			c.fetching[from] = make(chan struct{})
		}
		if c.mu.Unlock(); found == nil && other == nil {
			found, err = c.fill(ctx, r, from)
		}
		if err != nil {
			return nil, nil, err
		} else if found != nil {
			return found.Tree, func() { c.release(found) }, nil
		}
		select {
		case <-other:
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
	}
}

// use adds a user to the newest entry that matches, if one does. The mutex must be held.
func (c *Cache) use(matches func(*entry) bool) *entry {
	for i, e := range slices.Backward(c.entries) {
		if matches(e) {
			e.users, c.entries = e.users+1, append(slices.Delete(c.entries, i, i+1), e)
			return e
		}
	}
	return nil
}

func (c *Cache) fill(ctx context.Context, r Request, from source) (_ *entry, err error) {
	c.mu.Lock()
	earlier := c.use(func(e *entry) bool { return e.source == from })
	c.mu.Unlock()
	var start *Tree
	if earlier != nil {
		start = earlier.Tree
		defer c.release(earlier)
	}
	fetched := &entry{source: from, ref: r.Repo.Ref, archive: spool.New(c.dir, 0), job: r.Job, users: 1}
	fetched.Tree, err = fetch(ctx, r, start, fetched.archive)

	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.fetching[from])
	if delete(c.fetching, from); err != nil {
		fetched.archive.Close()
		return nil, err
	}
	c.drop(func(e *entry) bool { return e.source == from && e.ref == fetched.ref })
	c.entries = append(c.entries, fetched)
	var total int64
	for _, e := range c.entries {
		total += e.archive.Size()
	}
	count := len(c.entries)
	c.drop(func(e *entry) bool {
		excess := total > c.size || count > maxTrees
		total, count = total-e.archive.Size(), count-1
		return excess
	})
	return fetched, nil
}

// drop removes the entries that match, which it tries oldest first. The mutex must be held.
func (c *Cache) drop(matches func(*entry) bool) {
	c.entries = slices.DeleteFunc(c.entries, func(e *entry) bool {
		if e.dropped = matches(e); e.dropped && e.users == 0 {
			e.archive.Close()
		}
		return e.dropped
	})
}

func (c *Cache) release(e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.users--; e.dropped && e.users == 0 {
		e.archive.Close()
	}
}

// Forget drops the checkouts that were fetched by jobs which erased picks out.
func (c *Cache) Forget(erased func([]job.ID) ([]job.ID, error)) error {
	var ids []job.ID
	c.mu.Lock()
	for _, e := range c.entries {
		ids = append(ids, e.job)
	}
	if c.mu.Unlock(); ids == nil {
		return nil
	}
	ids, err := erased(ids)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(func(e *entry) bool { return slices.Contains(ids, e.job) })
	return err
}
