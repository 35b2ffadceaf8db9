package worker

import (
	"maps"
	"slices"
	"time"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const (
	// A priority that has been skipped this many times in a row goes first once, so that none starves.
	maxNormalSkips = 7
	maxLowSkips    = 15
	// maxBatchFlows bounds the flows of one batch that are kept in memory. Later listings bring the rest.
	maxBatchFlows = 32
	// Once a worker has turned a class of jobs down, it decides on no other of that tenant's for restFactor times
	// as long as that took, and at most maxRest. Jobs that cannot run then take little of its time.
	restFactor = 5
	maxRest    = 250 * time.Millisecond
)

// priorities is in order of precedence.
var priorities = [...]job.Priority{job.High, job.Normal, job.Low}

// flow is a store.Flow that this worker may be able to run.
type flow struct {
	store.Flow
	tenant, batch *share
	// deciding says that the worker is deciding on the flow's Requirements.
	deciding bool
}

func (f *flow) waits(now time.Time) bool {
	return !f.tenant.capped && (f.State != store.FlowUnknown || f.deciding || !now.Before(f.tenant.restUntil))
}

// scheduler chooses the flow from which each free slot is filled. It only chooses: Postgres enforces the limits.
// It does no I/O and reads no clock, and is not safe for concurrent use.
type scheduler struct {
	queues                map[job.Priority]*share
	flows                 map[store.FlowID]*flow
	now                   time.Time
	picks                 uint64
	sinceNormal, sinceLow int
	// busy counts the slots that have been picked for and not released.
	busy int
}

func newScheduler(now time.Time) *scheduler {
	return &scheduler{queues: map[job.Priority]*share{job.High: {}, job.Normal: {}, job.Low: {}}, flows: map[store.FlowID]*flow{}, now: now}
}

// advance charges the running jobs up to now. Call it before telling of anything that has happened since.
func (s *scheduler) advance(now time.Time) {
	for _, queue := range s.queues {
		queue.charge(now.Sub(s.now), now)
	}
	s.now = now
}

// update takes in a listing. It replaces what is known of the flows for which covered is true.
func (s *scheduler) update(listed []store.Flow, covered func(store.FlowID) bool) {
	gone := maps.Clone(s.flows)
	for _, l := range listed {
		if l.State == store.FlowBlocked {
			continue
		}
		delete(gone, l.FlowID)
		f := s.flows[l.FlowID]
		if f == nil {
			tenant := s.queues[l.Priority].child(l.Tenant)
			f = &flow{tenant: tenant, batch: tenant.child(string(l.Batch[:]))}
			s.flows[l.FlowID], f.batch.flows = f, append(f.batch.flows, f)
		}
		f.Flow, f.tenant.weight = l, l.Weight
		// An undecided flow tells nothing of the cap, which a claim will.
		f.tenant.capped = l.State == store.FlowCapped
	}
	for id, f := range gone {
		if covered(id) {
			s.drop(f)
		}
	}
	for _, l := range listed {
		if f := s.flows[l.FlowID]; f != nil {
			s.sort(f.batch)
		}
	}
}

func (s *scheduler) sort(batch *share) {
	slices.SortFunc(batch.flows, byAge)
	for len(batch.flows) > maxBatchFlows {
		s.drop(batch.flows[maxBatchFlows])
	}
}

func (s *scheduler) drop(f *flow) {
	if s.flows[f.FlowID] == f {
		delete(s.flows, f.FlowID)
		f.batch.flows = slices.DeleteFunc(f.batch.flows, func(other *flow) bool { return other == f })
	}
}

// next returns the flow whose turn it is, or nil if none waits.
func (s *scheduler) next(favoured job.Priority) *flow {
	for _, priority := range [...]job.Priority{favoured, job.High, job.Normal, job.Low} {
		if f := s.queues[priority].next(s.now); f != nil {
			return f
		}
	}
	return nil
}

// idle reports whether no job is known to wait.
func (s *scheduler) idle() bool { return s.next(job.High) == nil }

func (s *scheduler) tenantWaits(tenant string, priority job.Priority) bool {
	t := s.queues[priority].children[tenant]
	return t != nil && t.next(s.now) != nil
}

// pick takes up to n slots, and returns the flow for each. Every one must be released. It stops early if
// the turn is that of a flow which is being decided on, so that later jobs do not overtake it.
func (s *scheduler) pick(n int) (picked []*flow) {
	for len(picked) < n {
		favoured, skips := job.High, new(int)
		switch {
		case s.sinceLow >= maxLowSkips:
			favoured, skips = job.Low, &s.sinceLow
		case s.sinceNormal >= maxNormalSkips:
			favoured, skips = job.Normal, &s.sinceNormal
		}
		f := s.next(favoured)
		if f == nil || f.deciding {
			break
		}
		*skips = 0
		s.take(f)
		picked = append(picked, f)
	}
	return picked
}

// take counts one more slot against a flow's shares.
func (s *scheduler) take(f *flow) {
	s.busy, s.picks = s.busy+1, s.picks+1
	f.tenant.running, f.tenant.lastPick = f.tenant.running+1, s.picks
	f.batch.running, f.batch.lastPick = f.batch.running+1, s.picks
}

// release gives back a slot in which a job ran for so long, or for 0 if none did.
func (s *scheduler) release(f *flow, ran time.Duration) {
	s.busy, f.tenant.running, f.batch.running = s.busy-1, f.tenant.running-1, f.batch.running-1
	if ran == 0 {
		return
	}
	f.tenant.recordRun(ran)
	f.batch.recordRun(ran)
	s.uncap(f.Tenant)
}

// uncap says that a tenant may be below its cap again.
func (s *scheduler) uncap(name string) {
	for _, queue := range s.queues {
		if tenant := queue.children[name]; tenant != nil {
			tenant.capped = false
		}
	}
}

// recordGrant takes in the answer to a claim for some of a flow's jobs, and releases the slots that got none.
func (s *scheduler) recordGrant(f *flow, wanted int, grant store.FlowGrant) {
	for range wanted - len(grant.Started) {
		s.release(f, 0)
	}
	for _, a := range grant.Started {
		// Looking from here skips the index entries of the jobs that have started.
		if slices.Compare(a.ID[:], f.Head[:]) > 0 {
			f.Head = a.ID
		}
		switch f.Priority {
		case job.High:
			s.sinceNormal, s.sinceLow = s.sinceNormal+1, s.sinceLow+1
		case job.Normal:
			s.sinceNormal, s.sinceLow = 0, s.sinceLow+1
		case job.Low:
			s.sinceLow = 0
		}
	}
	s.sort(f.batch)
	if len(grant.Rejected) > 0 && !f.InWorkspace {
		f.State = store.FlowUnknown
	}
	switch {
	case grant.State == store.FlowEmpty || grant.State == store.FlowBlocked || (f.InWorkspace && len(grant.Rejected) > 0):
		s.drop(f)
	case grant.State == store.FlowCapped || grant.State == store.FlowBusy:
		f.tenant.capped = true
	case grant.State == store.FlowUnknown:
		f.State, f.deciding = store.FlowUnknown, true
	}
}

// recordDecision takes in the worker's answer on a flow, which took so long to find. An empty one says that it failed to.
func (s *scheduler) recordDecision(f *flow, answer store.Answer, took time.Duration) {
	f.deciding = false
	if answer != store.Run {
		f.tenant.restUntil = s.now.Add(min(restFactor*took, maxRest))
	}
	switch answer {
	case store.Run, store.Reject:
		f.State = store.FlowReady
	case store.Pass:
		s.drop(f)
	default:
		f.tenant.restUntil = s.now.Add(maxRest)
	}
}

// restEnd returns when a resting tenant may next be served, or the zero time if none rests.
func (s *scheduler) restEnd() (first time.Time) {
	for _, queue := range s.queues {
		for _, tenant := range queue.children {
			if tenant.restUntil.After(s.now) {
				first = earliest(first, tenant.restUntil)
			}
		}
	}
	return first
}

// earliest is min, where the zero time stands for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}
