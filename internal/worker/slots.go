package worker

import (
	"sync"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// A priority that has been skipped this many times in a row goes first once, so that none starves.
const (
	maxNormalSkips = 7
	maxLowSkips    = 15
)

// The reasons for which a worker takes no jobs.
const (
	drainPause  = "the worker is draining"
	enginePause = "the worker's backend does not answer"
)

// slotTracker decides when a claim is worth sending. It only saves calls: Postgres enforces the limits.
type slotTracker struct {
	// changed is ready whenever the dispatcher should look again.
	changed chan struct{}

	mu          sync.Mutex
	slots, busy int
	pause       string
	// full says that the last claim found the host full. releases counts the jobs that have ended here, so that
	// an answer from before the last of them can be ignored.
	full     bool
	releases int
	// parked says that jobs are known to be parked, and retryParked that one of them may now fit.
	parked, retryParked   bool
	sinceNormal, sinceLow int
}

// reservation holds one free slot until its claim returns, or its job ends.
type reservation struct {
	favoured job.Priority
	releases int
	// parked says that it is worth asking even without a task.
	parked bool
}

func newSlotTracker(slots int) *slotTracker {
	return &slotTracker{slots: slots, changed: make(chan struct{}, 1)}
}

func (s *slotTracker) wake() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

func (s *slotTracker) update(change func()) {
	s.mu.Lock()
	change()
	s.mu.Unlock()
	s.wake()
}

// reserve takes a slot if there is room and something to ask for. The slot must be released.
func (s *slotTracker) reserve(tasksReady bool) (reservation, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.busy >= s.slots || s.full || s.pause != "" || (!tasksReady && !s.retryParked) {
		return reservation{}, false
	}
	r := reservation{favoured: job.High, releases: s.releases, parked: s.retryParked}
	switch {
	case s.sinceLow >= maxLowSkips:
		r.favoured, s.sinceLow = job.Low, 0
	case s.sinceNormal >= maxNormalSkips:
		r.favoured, s.sinceNormal = job.Normal, 0
	}
	s.busy, s.retryParked = s.busy+1, false
	return r, true
}

// recordClaim takes in the answer to a reservation's claim.
func (s *slotTracker) recordClaim(r reservation, grant store.Grant) {
	s.update(func() {
		s.full = s.full || (!grant.Room && r.releases == s.releases)
		s.parked = s.parked || grant.Parked
		if grant.Attempt != nil || grant.Rejected != nil || !grant.Room {
			s.retryParked = s.parked
		}
		if grant.Attempt == nil {
			return
		}
		switch grant.Attempt.Priority {
		case job.High:
			s.sinceNormal, s.sinceLow = s.sinceNormal+1, s.sinceLow+1
		case job.Normal:
			s.sinceNormal, s.sinceLow = 0, s.sinceLow+1
		case job.Low:
			s.sinceLow = 0
		}
	})
}

// release gives a slot back. If a job ran in it, its end may have made room for a parked one.
func (s *slotTracker) release(ran bool) {
	s.update(func() {
		if s.busy--; ran {
			s.full, s.releases, s.retryParked = false, s.releases+1, s.parked
		}
	})
}

func (s *slotTracker) recordHeartbeat(reply store.HeartbeatReply) {
	s.update(func() {
		s.full = s.full && !reply.Room
		s.parked, s.retryParked = reply.Parked, reply.Parked
	})
}

func (s *slotTracker) recordParked() { s.update(func() { s.parked, s.retryParked = true, true }) }

// setPause never replaces drainPause, which is final.
func (s *slotTracker) setPause(reason string) {
	s.update(func() {
		if s.pause != drainPause {
			s.pause = reason
		}
	})
}

func (s *slotTracker) pauseReason() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pause
}

// resume lifts a pause, unless another has taken its place.
func (s *slotTracker) resume(reason string) {
	s.update(func() {
		if s.pause == reason {
			s.pause = ""
		}
	})
}
