package guest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

const (
	// turnAllowance covers the pipes and wake-ups of one turn of an interactive program.
	turnAllowance = time.Millisecond
	// stallBeat is how often an interactive program that is stalled is reported.
	stallBeat = 100 * time.Millisecond
)

// ownClock counts the time that is a program's own doing. It leaves out waiting for a processor, for
// input that is on its way, and for output to be taken.
type ownClock struct {
	program *program
	// guestWaited is what the guest had waited for a processor before an interactive program began.
	guestWaited time.Duration

	mu sync.Mutex
	// began moves on by all that is excused.
	began time.Time
	// quiet is when the program last wrote or was given input, and deaf that it will be given no more.
	quiet time.Time
	deaf  bool
}

func newOwnClock(p *program) *ownClock {
	c := &ownClock{program: p, began: time.Now(), quiet: time.Now()}
	if p.Interactive {
		c.guestWaited = readSchedule().guestWaited
	}
	return c
}

// fed is told of input, or of its end, for which the guest has waited since some time.
func (c *ownClock) fed(since time.Time, end bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.program.Interactive {
		since = c.quiet.Add(-turnAllowance)
	}
	c.deaf = end
	c.excuse(since)
}

// wrote is told of output that the guest has been passing on since some time.
func (c *ownClock) wrote(since time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.excuse(since)
}

func (c *ownClock) excuse(since time.Time) {
	c.quiet = time.Now()
	if c.began = c.began.Add(c.quiet.Sub(since)); c.began.After(c.quiet) {
		c.began = c.quiet
	}
}

// watch stops a program that passes its OwnWall before finished is closed. While an interactive one may
// be waiting for an answer, only the worker can tell whose doing that is, so it is reported as stalled.
func (c *ownClock) watch(finished <-chan struct{}, stalled func()) {
	p := c.program
	timer := time.NewTimer(p.OwnWall)
	defer timer.Stop()
	for starved := time.Duration(0); ; {
		select {
		case <-finished:
			return
		case <-timer.C:
		}
		now := readSchedule()
		if p.Interactive {
			now.longestWait += now.guestWaited - c.guestWaited
		}
		starved = max(starved, now.longestWait)
		c.mu.Lock()
		left := p.OwnWall + starved - time.Since(c.began)
		inDoubt := p.Interactive && !c.deaf && left+time.Since(c.quiet) > 0
		c.mu.Unlock()
		if left <= 0 && !inDoubt {
			p.stop(wire.CauseOwnWall)
			return
		} else if left <= 0 {
			stalled()
		}
		timer.Reset(max(left, stallBeat))
	}
}

// watchIdle reports a program as stalled whenever it has hardly wanted a processor since the last look.
func watchIdle(finished <-chan struct{}, stalled func()) {
	ticker := time.NewTicker(stallBeat)
	defer ticker.Stop()
	for before := time.Duration(0); ; {
		select {
		case <-finished:
			return
		case <-ticker.C:
		}
		now := readSchedule().wanted
		if (now - before).Abs() < stallBeat/20 {
			stalled()
		}
		before = now
	}
}

// schedule is what the kernel knows of the threads that are alive.
type schedule struct {
	// wanted is the time for which the program's threads ran or waited to. longestWait is the most that one
	// waited, since a sum would let threads earn time by keeping each other waiting.
	wanted, longestWait time.Duration
	guestWaited         time.Duration
}

func readSchedule() (s schedule) {
	threads, _ := filepath.Glob("/proc/[0-9]*/task/*/schedstat")
	for _, name := range threads {
		var ran, waited time.Duration
		text, _ := os.ReadFile(name)
		if _, _ = fmt.Sscan(string(text), &ran, &waited); strings.HasPrefix(name, "/proc/1/") {
			s.guestWaited += waited
		} else {
			s.wanted, s.longestWait = s.wanted+ran+waited, max(s.longestWait, waited)
		}
	}
	return s
}
