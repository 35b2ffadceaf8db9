package worker

import (
	"bytes"
	"cmp"
	"slices"
	"time"
)

// share is the account of slot time of a priority, of a tenant within one, or of a batch within that. Among the
// children of a share that have a job waiting, the one that has used least for its weight goes next.
type share struct {
	children map[string]*share
	// flows are those of a batch's share, oldest first. The jobs that belong to no batch count as one batch.
	flows []*flow

	weight  int
	running int
	// used is the slot time, divided by weight, that it has had beyond the least served sibling that waits.
	// A share that had nothing waiting therefore saves up no credit.
	used time.Duration
	// meanRun is how long its jobs have lately run.
	meanRun time.Duration
	// lastPick breaks ties in favour of the share that was picked longest ago.
	lastPick uint64

	// A tenant's share may be held back: wholly while it is at its cap, and its undecided flows until restUntil.
	capped    bool
	restUntil time.Time
}

func (s *share) child(name string) *share {
	if s.children[name] == nil {
		if s.children == nil {
			s.children = map[string]*share{}
		}
		s.children[name] = &share{weight: 1}
	}
	return s.children[name]
}

// load counts the running jobs as if they had just begun, so that slots which come free together are shared too.
func (s *share) load() time.Duration {
	return s.used + time.Duration(s.running)*max(s.meanRun, time.Millisecond)/time.Duration(s.weight)
}

// next returns the flow whose turn it is, or nil if none waits.
func (s *share) next(now time.Time) *flow {
	if at := slices.IndexFunc(s.flows, func(f *flow) bool { return f.waits(now) }); at >= 0 {
		return s.flows[at]
	}
	var (
		best   *share
		chosen *flow
	)
	for _, c := range s.children {
		f := c.next(now)
		if f != nil && (best == nil || cmp.Or(cmp.Compare(c.load(), best.load()), cmp.Compare(c.lastPick, best.lastPick), byAge(f, chosen)) < 0) {
			best, chosen = c, f
		}
	}
	return chosen
}

func byAge(a, b *flow) int { return bytes.Compare(a.Head[:], b.Head[:]) }

// charge adds elapsed to the account of each running job, and forgets the shares that have no jobs and no debt.
// It reports whether any job of s waits.
func (s *share) charge(elapsed time.Duration, now time.Time) (waits bool) {
	s.used += time.Duration(s.running) * elapsed / time.Duration(max(s.weight, 1))
	least := time.Duration(1<<63 - 1)
	for _, c := range s.children {
		if c.charge(elapsed, now) {
			waits, least = true, min(least, c.used)
		}
	}
	for name, c := range s.children {
		c.used = max(c.used-least, 0)
		if c.used == 0 && c.running == 0 && len(c.children)+len(c.flows) == 0 && !now.Before(c.restUntil) {
			delete(s.children, name)
		}
	}
	return waits || slices.ContainsFunc(s.flows, func(f *flow) bool { return f.waits(now) })
}

func (s *share) recordRun(took time.Duration) {
	s.meanRun = cmp.Or(s.meanRun, took)
	s.meanRun += (took - s.meanRun) / 8
}
