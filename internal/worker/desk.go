package worker

import (
	"sync"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// A priority that has been passed over this many times goes first once, so that none starves.
const (
	normalPatience = 7
	lowPatience    = 15
)

// The reasons for which a worker takes no jobs.
const (
	drainPause  = "the worker is draining"
	enginePause = "the worker's backend does not answer"
)

// desk knows when it is worth asking for a job. It only saves work: Postgres enforces the limits.
type desk struct {
	// changed is ready whenever the dispatcher should look again.
	changed chan struct{}

	mu          sync.Mutex
	slots, busy int
	pause       string
	// full is the host's state as last heard. An answer older than the last vacancy is out of date.
	full      bool
	vacancies int
	// parked says that jobs are known to be parked, and try that one of them may now fit.
	parked, try           bool
	sinceNormal, sinceLow int
}

// turn is leave to ask for one job.
type turn struct {
	favoured  job.Priority
	vacancies int
	// parked says that it is worth asking even without a task.
	parked bool
}

func newDesk(slots int) *desk { return &desk{slots: slots, changed: make(chan struct{}, 1)} }

func (d *desk) wake() {
	select {
	case d.changed <- struct{}{}:
	default:
	}
}

func (d *desk) update(change func()) {
	d.mu.Lock()
	change()
	d.mu.Unlock()
	d.wake()
}

// open takes a slot if there is room and something to ask for. It must be given back with leave.
func (d *desk) open(tasksReady bool) (turn, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.busy >= d.slots || d.full || d.pause != "" || (!tasksReady && !d.try) {
		return turn{}, false
	}
	t := turn{favoured: job.High, vacancies: d.vacancies, parked: d.try}
	switch {
	case d.sinceLow >= lowPatience:
		t.favoured, d.sinceLow = job.Low, 0
	case d.sinceNormal >= normalPatience:
		t.favoured, d.sinceNormal = job.Normal, 0
	}
	d.busy, d.try = d.busy+1, false
	return t, true
}

// heard takes in the answer to a turn's claim.
func (d *desk) heard(t turn, grant store.Grant) {
	d.update(func() {
		d.full = d.full || (!grant.Room && t.vacancies == d.vacancies)
		d.parked = d.parked || grant.Parked
		if grant.Attempt != nil || grant.Rejected != nil || !grant.Room {
			d.try = d.parked
		}
		if grant.Attempt == nil {
			return
		}
		switch grant.Attempt.Priority {
		case job.High:
			d.sinceNormal, d.sinceLow = d.sinceNormal+1, d.sinceLow+1
		case job.Normal:
			d.sinceNormal, d.sinceLow = 0, d.sinceLow+1
		case job.Low:
			d.sinceLow = 0
		}
	})
}

// leave gives a slot back. If a job ran in it, its end may have made room for a parked one.
func (d *desk) leave(ran bool) {
	d.update(func() {
		if d.busy--; ran {
			d.full, d.vacancies, d.try = false, d.vacancies+1, d.parked
		}
	})
}

func (d *desk) learn(pulse store.Pulse) {
	d.update(func() {
		d.full = d.full && !pulse.Room
		d.parked, d.try = pulse.Parked, pulse.Parked
	})
}

func (d *desk) learnParked() { d.update(func() { d.parked, d.try = true, true }) }

// setPause never replaces drainPause, which is final.
func (d *desk) setPause(reason string) {
	d.update(func() {
		if d.pause != drainPause {
			d.pause = reason
		}
	})
}

func (d *desk) pauseReason() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.pause
}

// resume lifts a pause, unless another has taken its place.
func (d *desk) resume(reason string) {
	d.update(func() {
		if d.pause == reason {
			d.pause = ""
		}
	})
}
