package executor

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	startTimeout = time.Minute
	// mostStarting keeps a burst of misses from swamping the engine.
	mostStarting = 4
)

// pool keeps boxes between jobs. A box that has been used goes only to the same tenant again.
type pool struct {
	backend Backend
	options Options

	ctx   context.Context //nolint:containedctx // It bounds the pool's own goroutines.
	stop  context.CancelFunc
	tasks sync.WaitGroup
	turns chan struct{}

	mu sync.Mutex
	// idle is in order of release, oldest first.
	idle    []*box
	warm    []Shape
	demands map[Shape]*demand
	// changed is closed and replaced whenever a waiter should look again.
	changed chan struct{}
	stats   PoolStats
}

// demand is what is under way for one shape.
type demand struct {
	waiting, starting int
	failures          int
	failure           error
}

// PoolStats counts the boxes that wait now, and the jobs that found one ready or had to wait.
type PoolStats struct {
	Idle         int
	Hits, Misses int64
}

func newPool(backend Backend, options Options) *pool {
	p := &pool{
		backend: backend, options: options, turns: make(chan struct{}, mostStarting),
		demands: map[Shape]*demand{}, changed: make(chan struct{}),
	}
	p.ctx, p.stop = context.WithCancel(context.Background())
	p.tasks.Go(p.tend)
	return p
}

// acquire returns a box that only tenant has used, or with fresh, one that nobody has.
func (p *pool) acquire(ctx context.Context, shape Shape, tenant string, fresh bool) (*box, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if b := p.take(shape, tenant, fresh); b != nil {
		p.stats.Hits++
		return b, nil
	}
	p.stats.Misses++
	d := p.demandFor(shape)
	d.waiting++
	defer func() { d.waiting-- }()
	for failures := d.failures; ; {
		if d.starting < d.waiting {
			p.start(shape)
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
		if b := p.take(shape, tenant, fresh); b != nil {
			return b, nil
		}
		if d.failures > failures {
			return nil, d.failure
		}
	}
}

// take prefers the most recently used box, so that those not needed grow idle and retire.
func (p *pool) take(shape Shape, tenant string, fresh bool) *box {
	chosen := -1
	for i, b := range p.idle {
		switch {
		case b.shape != shape || !b.alive():
		case b.used && !fresh && b.tenant == tenant, !b.used && chosen < 0:
			chosen = i
		}
	}
	if chosen < 0 {
		return nil
	}
	b := p.idle[chosen]
	p.idle = slices.Delete(p.idle, chosen, chosen+1)
	if !b.used && (fresh || slices.Contains(p.warm, shape)) {
		p.refill(shape)
	}
	b.used, b.tenant = true, tenant
	return b
}

// release keeps a box that has passed its check.
func (p *pool) release(b *box) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.keep(b)
}

// discard destroys a box in which no program is running, and starts another of its shape.
func (p *pool) discard(b *box) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retire(b)
	p.refill(b.shape)
}

// keepWarm sets the shapes of which an unused box is always ready.
func (p *pool) keepWarm(shapes []Shape) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.warm = shapes[:min(len(shapes), p.options.PoolSize/2)]
	for _, shape := range p.warm {
		p.refill(shape)
	}
}

func (p *pool) keep(b *box) {
	b.idleSince = time.Now()
	p.idle = append(p.idle, b)
	if len(p.idle) > p.options.PoolSize {
		victim := max(slices.IndexFunc(p.idle, func(b *box) bool { return !p.isSpare(b) }), 0)
		p.retire(p.idle[victim])
		p.idle = slices.Delete(p.idle, victim, victim+1)
	}
	p.wake()
}

func (p *pool) isSpare(b *box) bool { return !b.used && slices.Contains(p.warm, b.shape) }

func (p *pool) wake() {
	close(p.changed)
	p.changed = make(chan struct{})
}

func (p *pool) demandFor(shape Shape) *demand {
	if p.demands[shape] == nil {
		p.demands[shape] = new(demand)
	}
	return p.demands[shape]
}

func (p *pool) refill(shape Shape) {
	ready := slices.ContainsFunc(p.idle, func(b *box) bool { return b.shape == shape && !b.used && b.alive() })
	if !ready && p.demandFor(shape).starting == 0 && p.ctx.Err() == nil {
		p.start(shape)
	}
}

func (p *pool) start(shape Shape) {
	d := p.demandFor(shape)
	d.starting++
	p.tasks.Go(func() {
		b, err := p.make(shape)
		p.mu.Lock()
		defer p.mu.Unlock()
		d.starting--
		if err == nil {
			p.keep(b)
			return
		}
		if p.ctx.Err() == nil {
			p.options.Logger.Warn("a box did not start", "image", shape.ImageDigest, "error", err)
		}
		d.failures, d.failure = d.failures+1, err
		p.wake()
	})
}

func (p *pool) make(shape Shape) (*box, error) {
	p.turns <- struct{}{}
	defer func() { <-p.turns }()
	if err := p.ctx.Err(); err != nil {
		return nil, err
	}
	// Closing the pool does not interrupt a start, which could leave a box that nobody knows of.
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	raw, err := p.backend.Start(ctx, shape)
	if err != nil {
		return nil, err
	}
	b, err := greet(ctx, raw, shape)
	if err != nil {
		p.destroy(b)
		return nil, err
	}
	return b, nil
}

func (p *pool) retire(b *box) { p.tasks.Go(func() { p.destroy(b) }) }

func (p *pool) destroy(b *box) {
	if err := b.destroy(); err != nil {
		p.options.Logger.Warn("a box was not removed", "error", err)
	}
}

// tend retires boxes that have died, idled or aged, and replaces the spares.
func (p *pool) tend() {
	ticker := time.NewTicker(min(time.Second, p.options.IdleTimeout))
	defer ticker.Stop()
	for {
		select {
		case <-p.ctx.Done():
			return
		case <-ticker.C:
		}
		p.mu.Lock()
		p.idle = slices.DeleteFunc(p.idle, func(b *box) bool {
			spent := !b.alive() || (!p.isSpare(b) && time.Since(b.idleSince) > p.options.IdleTimeout)
			if spent {
				p.retire(b)
			}
			return spent
		})
		for shape, d := range p.demands {
			if d.waiting+d.starting == 0 {
				delete(p.demands, shape)
			}
		}
		for _, shape := range p.warm {
			p.refill(shape)
		}
		p.mu.Unlock()
	}
}

// close removes every box. None may be in use.
func (p *pool) close() {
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
