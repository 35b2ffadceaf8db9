package executor

import (
	"context"
	"slices"
	"sync"

	"github.com/sandtrail/sandtrail/job"
)

// packageSet is a set of packages, installed for one tenant on one image.
type packageSet struct {
	Tree
	key       string
	installer Installer
	versions  []Package
	// settled is closed once the set is ready, or has been dropped.
	settled chan struct{}
	users   int
	dropped bool
}

// packageCache keeps the sets that were used last.
type packageCache struct {
	pool *pool
	mu   sync.Mutex
	// sets is in order of use, oldest first.
	sets []*packageSet
}

// acquire returns the set with a key, which must be released. Only one caller at a time installs it.
func (c *packageCache) acquire(ctx context.Context, key string, installer Installer, install func(*packageSet) error) (*packageSet, error) {
	for {
		c.mu.Lock()
		set := &packageSet{Tree: Tree{job.NewID().String(), installer.Mount}, key: key, installer: installer, settled: make(chan struct{})}
		at := slices.IndexFunc(c.sets, func(s *packageSet) bool { return s.key == key })
		if at >= 0 {
			set = c.sets[at]
			c.sets = slices.Delete(c.sets, at, at+1)
		}
		set.users, c.sets = set.users+1, append(c.sets, set)
		c.mu.Unlock()

		if at < 0 {
			defer close(set.settled) //nolint:gocritic // This pass is the last.
			if err := install(set); err != nil {
				c.release(set, true)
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
		} else if c.release(set, false); ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
}

// release removes what has been dropped, or is past the cache's size, once nobody uses it.
func (c *packageCache) release(set *packageSet, drop bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	set.users, set.dropped = set.users-1, set.dropped || drop
	if c.sets = slices.DeleteFunc(c.sets, func(s *packageSet) bool { return s.dropped }); set.dropped && set.users == 0 {
		c.pool.removeTree(set.Tree)
	}
	excess := len(c.sets) - c.pool.options.PackageSets
	c.sets = slices.DeleteFunc(c.sets, func(s *packageSet) bool {
		if excess <= 0 || s.users > 0 {
			return false
		}
		excess--
		c.pool.removeTree(s.Tree)
		return true
	})
}

// removeTree first destroys the idle boxes that show the tree.
func (p *pool) removeTree(tree Tree) {
	p.tasks.Go(func() {
		p.mu.Lock()
		for p.startingWith(tree) {
			changed := p.changed
			p.mu.Unlock()
			<-changed
			p.mu.Lock()
		}
		var holders []*box
		p.idle = slices.DeleteFunc(p.idle, func(b *box) bool {
			if b.shape.Tree == tree {
				holders = append(holders, b)
			}
			return b.shape.Tree == tree
		})
		p.mu.Unlock()
		for _, b := range holders {
			p.destroy(b)
		}
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if err := p.backend.RemoveTree(ctx, tree.ID); err != nil {
			p.options.Logger.Warn("packages were not removed", "error", err)
		}
	})
}

func (p *pool) startingWith(tree Tree) bool {
	for shape, d := range p.demands {
		if shape.Tree == tree && d.starting > 0 {
			return true
		}
	}
	return false
}
