package guest

import (
	"bytes"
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
	// beat is how often a program's threads are looked at.
	beat = 100 * time.Millisecond
)

// ownClock counts the time that is a program's own doing. It leaves out waiting for a processor, for
// input that is on its way, and for output to be taken.
type ownClock struct {
	program *program
	// threads is what the last look found, by folder in /proc.
	threads map[string]thread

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
		c.look() // The guest has waited before.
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
	var starved time.Duration
	c.follow(finished, func(lately demand) {
		if starved += lately.longestWait; p.Interactive {
			starved += lately.guestWaited
		}
		c.mu.Lock()
		left := p.OwnWall + starved - time.Since(c.began)
		inDoubt := p.Interactive && !c.deaf && left+time.Since(c.quiet) > 0
		c.mu.Unlock()
		if left <= 0 && inDoubt {
			stalled()
		} else if left <= 0 {
			p.stop(wire.CauseOwnWall)
		}
	})
}

// watchIdle reports a program as stalled whenever it has hardly wanted a processor for a while.
func (c *ownClock) watchIdle(finished <-chan struct{}, stalled func()) {
	const enough = 3
	beats := 0
	c.follow(finished, func(lately demand) {
		if beats++; lately.runnable || lately.wanted > beat/20 {
			beats = 0
		} else if beats >= enough {
			stalled()
		}
	})
}

func (c *ownClock) follow(finished <-chan struct{}, each func(demand)) {
	ticker := time.NewTicker(beat)
	defer ticker.Stop()
	for {
		select {
		case <-finished:
			return
		case <-ticker.C:
			each(c.look())
		}
	}
}

// thread is the kernel's totals for one.
type thread struct{ ran, waited time.Duration }

// demand is what the threads that are alive have asked of the processors since the last look.
type demand struct {
	// wanted is the time for which the program's ran or waited to. longestWait is the most that one waited,
	// since a sum would let threads earn time by keeping each other waiting.
	wanted, longestWait time.Duration
	runnable            bool
	guestWaited         time.Duration
}

func (c *ownClock) look() (d demand) {
	folders, _ := filepath.Glob("/proc/[0-9]*/task/*")
	before := c.threads
	c.threads = make(map[string]thread, len(folders))
	for _, folder := range folders {
		var now thread
		text, _ := os.ReadFile(folder + "/schedstat")
		if _, err := fmt.Sscan(string(text), &now.ran, &now.waited); err != nil {
			continue
		}
		c.threads[folder] = now
		waited := now.waited - before[folder].waited
		if strings.HasPrefix(folder, "/proc/1/") {
			d.guestWaited += waited
			continue
		}
		d.wanted, d.longestWait = d.wanted+now.ran-before[folder].ran+waited, max(d.longestWait, waited)
		if c.program.OwnWall == 0 && !d.runnable { // A wait shows in the totals only once it is over.
			text, _ = os.ReadFile(folder + "/stat")
			d.runnable = bytes.HasPrefix(text[bytes.LastIndexByte(text, ')')+1:], []byte(" R"))
		}
	}
	return d
}
