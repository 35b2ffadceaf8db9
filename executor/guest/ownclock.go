package guest

import (
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

const (
	// turnAllowance covers the pipes and wake-ups of one turn of an interactive program.
	turnAllowance = time.Millisecond
	// sampleInterval is how often the scheduler's figures for a program's threads are read.
	sampleInterval = 100 * time.Millisecond
)

// ownClock measures a program's time against its OwnWall. It leaves out what is not the program's doing:
// waiting for a processor, for input that is on its way, and for its output to be taken.
type ownClock struct {
	program *program
	// threads is the last sample, by thread id.
	threads map[int]threadTimes

	mu sync.Mutex
	// began moves forward by each delay that is left out.
	began time.Time
	// lastIO is when the program last wrote or was given input.
	lastIO      time.Time
	inputClosed bool
}

func newOwnClock(p *program) *ownClock {
	c := &ownClock{program: p, began: time.Now(), lastIO: time.Now()}
	if p.Interactive {
		c.sample() // So that the guest's earlier waits are not counted.
	}
	return c
}

// inputArrived leaves out the time since the guest began to wait for this input, or for the input's end.
func (c *ownClock) inputArrived(waitingSince time.Time, end bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.program.Interactive {
		waitingSince = c.lastIO.Add(-turnAllowance)
	}
	c.inputClosed = end
	c.exclude(waitingSince)
}

// outputSent leaves out the time since the guest began to pass some output on.
func (c *ownClock) outputSent(since time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.exclude(since)
}

func (c *ownClock) exclude(since time.Time) {
	c.lastIO = time.Now()
	if c.began = c.began.Add(c.lastIO.Sub(since)); c.began.After(c.lastIO) {
		c.began = c.lastIO
	}
}

// enforce stops a program that passes its OwnWall before finished is closed. An interactive program may be
// waiting for an answer, and only the worker can tell whose fault that is, so it is reported as stalled instead.
func (c *ownClock) enforce(finished <-chan struct{}, stalled func()) {
	p := c.program
	var waitedForCPU time.Duration
	c.sampleUntil(finished, func(recent cpuDemand) {
		if waitedForCPU += recent.longestWait; p.Interactive {
			waitedForCPU += recent.guestWaited
		}
		c.mu.Lock()
		left := p.OwnWall + waitedForCPU - time.Since(c.began)
		mayAwaitAnswer := p.Interactive && !c.inputClosed && left+time.Since(c.lastIO) > 0
		c.mu.Unlock()
		if left <= 0 && mayAwaitAnswer {
			stalled()
		} else if left <= 0 {
			p.stop(wire.CauseOwnWall)
		}
	})
}

// reportIdle reports a program as stalled whenever it has hardly wanted a processor for several samples.
func (c *ownClock) reportIdle(finished <-chan struct{}, stalled func()) {
	const enough = 3
	idleSamples := 0
	c.sampleUntil(finished, func(recent cpuDemand) {
		if idleSamples++; recent.runnable || recent.wanted > sampleInterval/20 {
			idleSamples = 0
		} else if idleSamples >= enough {
			stalled()
		}
	})
}

func (c *ownClock) sampleUntil(finished <-chan struct{}, each func(cpuDemand)) {
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	for {
		select {
		case <-finished:
			return
		case <-ticker.C:
			each(c.sample())
		}
	}
}

// threadTimes is how long a thread has run, and waited for a processor.
type threadTimes struct{ ran, waited time.Duration }

// cpuDemand is what the living threads have asked of the processors since the last sample.
type cpuDemand struct {
	// wanted is the time for which the program's threads ran or waited to run.
	wanted time.Duration
	// longestWait is the most that one thread waited. A sum would let threads earn time by keeping each other waiting.
	longestWait time.Duration
	runnable    bool
	guestWaited time.Duration
}

func (c *ownClock) sample() (d cpuDemand) {
	before := c.threads
	c.threads = make(map[int]threadTimes, len(before))
	for _, pid := range append(listPIDs(), 1) {
		threads, _ := proc.AllThreads(pid)
		for _, thread := range threads {
			totals, err := thread.Schedstat()
			if err != nil {
				continue
			}
			now := threadTimes{time.Duration(totals.RunningNanoseconds), time.Duration(totals.WaitingNanoseconds)}
			c.threads[thread.PID] = now
			ran, waited := now.ran-before[thread.PID].ran, now.waited-before[thread.PID].waited
			if pid == 1 {
				d.guestWaited += waited
				continue
			}
			d.wanted, d.longestWait = d.wanted+ran+waited, max(d.longestWait, waited)
			if c.program.OwnWall == 0 && !d.runnable { // A wait shows in the totals only once it is over.
				stat, _ := thread.Stat()
				d.runnable = stat.State == "R"
			}
		}
	}
	return d
}
