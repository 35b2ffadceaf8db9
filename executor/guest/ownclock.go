package guest

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

// turnAllowance covers the pipes and wake-ups of one turn of an interactive program.
const turnAllowance = time.Millisecond

// ownClock counts the time that is a program's own doing. It leaves out waiting for a processor, for
// input that is on its way, and for output to be taken.
type ownClock struct {
	mu sync.Mutex
	// began moves on by all that is excused.
	began time.Time
	// quiet is when the program last wrote or was given input.
	quiet time.Time
}

func newOwnClock() *ownClock {
	now := time.Now()
	return &ownClock{began: now, quiet: now}
}

// fed is told of input for which the guest has waited since some time.
func (c *ownClock) fed(since time.Time, interactive bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if interactive {
		since = c.quiet.Add(-turnAllowance)
	}
	c.quiet = time.Now()
	c.began = c.began.Add(c.quiet.Sub(since))
	if c.began.After(c.quiet) {
		c.began = c.quiet
	}
}

// wrote is told of output that the guest has been passing on since some time.
func (c *ownClock) wrote(since time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.quiet = time.Now()
	c.began = c.began.Add(c.quiet.Sub(since))
}

// watch stops a program that passes its OwnWall before finished is closed.
func (c *ownClock) watch(p *program, finished <-chan struct{}) {
	const soonest = 20 * time.Millisecond
	timer := time.NewTimer(p.OwnWall)
	defer timer.Stop()
	for starved := time.Duration(0); ; {
		select {
		case <-finished:
			return
		case <-timer.C:
		}
		starved = max(starved, longestStarved())
		c.mu.Lock()
		left := p.OwnWall + starved - time.Since(c.began)
		c.mu.Unlock()
		if left <= 0 {
			p.stop(wire.CauseOwnWall)
			return
		}
		timer.Reset(max(left, soonest))
	}
}

// longestStarved is the most that one of the program's threads has waited for a processor. A sum would let
// threads earn time by keeping each other waiting.
func longestStarved() (longest time.Duration) {
	threads, _ := filepath.Glob("/proc/[0-9]*/task/*/schedstat")
	for _, name := range threads {
		text, _ := os.ReadFile(name)
		if fields := bytes.Fields(text); len(fields) > 1 && !strings.HasPrefix(name, "/proc/1/") {
			waited, _ := strconv.ParseInt(string(fields[1]), 10, 64)
			longest = max(longest, time.Duration(waited))
		}
	}
	return longest
}
