// Package pool keeps boxes ready between jobs. A box that has been used goes only to the same tenant again.
package pool

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/guestconn"
)

const (
	startTimeout  = time.Minute
	removeTimeout = 20 * time.Second
	// maxStarting keeps a burst of misses from overloading the container engine.
	maxStarting = 4
)

// Options configure a Pool. Every field is required.
type Options struct {
	// Start makes a box. On failure it leaves nothing behind.
	Start func(context.Context, Spec) (Instance, error)
	// SingleUse says that a box may serve only one job.
	SingleUse bool
	// Size is the most boxes that are kept idle.
	Size                int
	IdleTimeout, MaxAge time.Duration
	Logger              *slog.Logger
}

// Pool is safe for concurrent use.
type Pool struct {
	options Options

	ctx        context.Context //nolint:containedctx // It bounds the pool's own goroutines.
	stop       context.CancelFunc
	tasks      sync.WaitGroup
	startSlots chan struct{}

	mu sync.Mutex
	// idle is in order of release, oldest first.
	idle    []*Box
	warm    []Spec
	demands map[Spec]*demand
	// changed is closed and replaced whenever a waiter should look again.
	changed chan struct{}
	stats   Stats
}

// demand counts the callers that wait for a box of one Spec, and the boxes that are starting for them.
type demand struct {
	waiting, starting int
	failures          int
	failure           error
}

// Stats counts the boxes that are idle now, and the calls of Acquire that found one ready or had to wait.
type Stats struct {
	Idle         int
	Hits, Misses int64
}

// New returns a Pool, which must be closed.
func New(options Options) *Pool {
	p := &Pool{options: options, startSlots: make(chan struct{}, maxStarting), demands: map[Spec]*demand{}, changed: make(chan struct{})}
	p.ctx, p.stop = context.WithCancel(context.Background())
	p.tasks.Go(p.maintain)
	return p
}

// SingleUse reports whether the backend's boxes may serve only one job.
func (p *Pool) SingleUse() bool { return p.options.SingleUse }

// TooOld reports whether a box is past the age up to which it may be reused.
func (p *Pool) TooOld(b *Box) bool { return b.Age() > p.options.MaxAge }

// Stats reports on the pool.
func (p *Pool) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	stats := p.stats
	stats.Idle = len(p.idle)
	return stats
}

// Acquire returns a box that no other tenant has used, or with fresh, one that has never been used. The
// caller must pass it to Release, Discard or Destroy.
func (p *Pool) Acquire(ctx context.Context, spec Spec, tenant string, fresh bool) (*Box, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if b := p.take(spec, tenant, fresh); b != nil {
		p.stats.Hits++
		return b, nil
	}
	p.stats.Misses++
	d := p.demandFor(spec)
	d.waiting++
	defer func() { d.waiting-- }()
	for failures := d.failures; ; {
		if d.starting < d.waiting {
			p.start(spec)
		}
		changed := p.changed
		p.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		p.mu.Lock()
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if b := p.take(spec, tenant, fresh); b != nil {
			return b, nil
		}
		if d.failures > failures {
			return nil, d.failure
		}
	}
}

// take prefers the most recently used box, so that any surplus reaches its idle timeout.
func (p *Pool) take(spec Spec, tenant string, fresh bool) *Box {
	chosen := -1
	for i, b := range p.idle {
		switch {
		case b.Spec != spec || !b.Alive():
		case b.used && !fresh && b.tenant == tenant, !b.used && chosen < 0:
			chosen = i
		}
	}
	if chosen < 0 {
		return nil
	}
	b := p.idle[chosen]
	p.idle = slices.Delete(p.idle, chosen, chosen+1)
	if !b.used && (fresh || slices.Contains(p.warm, spec)) {
		p.refill(spec)
	}
	b.used, b.tenant = true, tenant
	return b
}

// Release takes back a box that has been reset.
func (p *Pool) Release(b *Box) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.addIdle(b)
}

// Discard destroys, in the background, a box in which no program is running, and starts another like it.
func (p *Pool) Discard(b *Box) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retire(b)
	p.refill(b.Spec)
}

// KeepWarm sets the specs of which an unused box is always ready.
func (p *Pool) KeepWarm(specs []Spec) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.warm = specs[:min(len(specs), p.options.Size/2)]
	for _, spec := range p.warm {
		p.refill(spec)
	}
}

func (p *Pool) addIdle(b *Box) {
	b.idleSince = time.Now()
	p.idle = append(p.idle, b)
	if len(p.idle) > p.options.Size {
		victim := max(slices.IndexFunc(p.idle, func(b *Box) bool { return !p.isSpare(b) }), 0)
		p.retire(p.idle[victim])
		p.idle = slices.Delete(p.idle, victim, victim+1)
	}
	p.wake()
}

func (p *Pool) isSpare(b *Box) bool { return !b.used && slices.Contains(p.warm, b.Spec) }

func (p *Pool) wake() {
	close(p.changed)
	p.changed = make(chan struct{})
}

func (p *Pool) demandFor(spec Spec) *demand {
	if p.demands[spec] == nil {
		p.demands[spec] = new(demand)
	}
	return p.demands[spec]
}

func (p *Pool) refill(spec Spec) {
	ready := slices.ContainsFunc(p.idle, func(b *Box) bool { return b.Spec == spec && !b.used && b.Alive() })
	if !ready && p.demandFor(spec).starting == 0 && p.ctx.Err() == nil {
		p.start(spec)
	}
}

func (p *Pool) start(spec Spec) {
	d := p.demandFor(spec)
	d.starting++
	p.tasks.Go(func() {
		b, err := p.create(spec)
		p.mu.Lock()
		defer p.mu.Unlock()
		d.starting--
		if err == nil {
			p.addIdle(b)
			return
		}
		if p.ctx.Err() == nil {
			p.options.Logger.Warn("a box did not start", "image", spec.ImageDigest, "error", err)
		}
		d.failures, d.failure = d.failures+1, err
		p.wake()
	})
}

func (p *Pool) create(spec Spec) (*Box, error) {
	p.startSlots <- struct{}{}
	defer func() { <-p.startSlots }()
	if err := p.ctx.Err(); err != nil {
		return nil, err
	}
	// Closing the pool does not interrupt a start, which could leave a box that nobody knows of.
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	instance, err := p.options.Start(ctx, spec)
	if err != nil {
		return nil, err
	}
	b := &Box{Spec: spec, instance: instance}
	if b.Conn, err = guestconn.Open(ctx, instance); errors.Is(err, guestconn.ErrNoGreeting) {
		_, cause := instance.Autopsy(ctx)
		err = fmt.Errorf("%w (%s)", err, cause)
	}
	if err != nil {
		p.Destroy(b)
		return nil, err
	}
	return b, nil
}

func (p *Pool) retire(b *Box) { p.tasks.Go(func() { p.Destroy(b) }) }

// Destroy returns once nothing in the box is alive.
func (p *Pool) Destroy(b *Box) {
	b.Close()
	b.removed.Do(func() {
		ctx, cancel := context.WithTimeout(context.Background(), removeTimeout)
		defer cancel()
		if err := b.instance.Remove(ctx); err != nil {
			p.options.Logger.Warn("a box was not removed", "error", err)
		}
	})
}

// maintain retires the boxes that have died or been idle too long, and replaces the warm ones.
func (p *Pool) maintain() {
	ticker := time.NewTicker(min(time.Second, p.options.IdleTimeout))
	defer ticker.Stop()
	for {
		select {
		case <-p.ctx.Done():
			return
		case <-ticker.C:
		}
		p.mu.Lock()
		p.idle = slices.DeleteFunc(p.idle, func(b *Box) bool {
			expired := !b.Alive() || (!p.isSpare(b) && time.Since(b.idleSince) > p.options.IdleTimeout)
			if expired {
				p.retire(b)
			}
			return expired
		})
		for spec, d := range p.demands {
			if d.waiting+d.starting == 0 {
				delete(p.demands, spec)
			}
		}
		for _, spec := range p.warm {
			p.refill(spec)
		}
		p.mu.Unlock()
	}
}

// Close removes every box. None may be in use.
func (p *Pool) Close() {
	p.mu.Lock()
	p.stop()
	p.mu.Unlock()
	p.tasks.Wait()
	for _, b := range p.idle {
		p.retire(b)
	}
	p.idle = nil
	p.tasks.Wait()
}

// DestroyMounting destroys the idle boxes that mount a tree, after waiting for those that are starting.
// No box that mounts it may be in use.
func (p *Pool) DestroyMounting(treeID string) {
	p.mu.Lock()
	for p.isStartingWith(treeID) {
		changed := p.changed
		p.mu.Unlock()
		<-changed
		p.mu.Lock()
	}
	var mounting []*Box
	p.idle = slices.DeleteFunc(p.idle, func(b *Box) bool {
		if b.Spec.TreeID == treeID {
			mounting = append(mounting, b)
		}
		return b.Spec.TreeID == treeID
	})
	p.mu.Unlock()
	for _, b := range mounting {
		p.Destroy(b)
	}
}

func (p *Pool) isStartingWith(treeID string) bool {
	for spec, d := range p.demands {
		if spec.TreeID == treeID && d.starting > 0 {
			return true
		}
	}
	return false
}
