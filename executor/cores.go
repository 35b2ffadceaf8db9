package executor

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// cores lends the least busy processors to programs. A CPU quota alone would leave nproc at the
// host's count.
type cores struct {
	mu      sync.Mutex
	lent    map[int]int
	sampled time.Time
	// idle is each core's idle time so far, and lull how much of it came in the last sample. They
	// break ties, and so keep a host's workers from all choosing the same core.
	idle, lull map[int]int64
}

func newCores() *cores {
	return &cores{lent: map[int]int{}, idle: map[int]int64{}, lull: map[int]int64{}}
}

func (c *cores) lend(from []int, n int) (chosen []int, giveBack func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.sampled) > 200*time.Millisecond {
		c.sample()
	}
	chosen = slices.SortedFunc(slices.Values(from), func(a, b int) int {
		return cmp.Or(cmp.Compare(c.lent[a], c.lent[b]), cmp.Compare(c.lull[b], c.lull[a]))
	})[:min(n, len(from))]
	for _, core := range chosen {
		c.lent[core]++
	}
	return chosen, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, core := range chosen {
			c.lent[core]--
		}
	}
}

func (c *cores) sample() {
	c.sampled = time.Now()
	stat, _ := os.ReadFile("/proc/stat")
	_, perCore, _ := strings.Cut(string(stat), "\n")
	for line := range strings.Lines(perCore) {
		var (
			core       int
			busy, idle int64
		)
		if _, err := fmt.Sscanf(line, "cpu%d %d %d %d %d", &core, &busy, &busy, &busy, &idle); err != nil {
			return
		}
		c.lull[core], c.idle[core] = idle-c.idle[core], idle
	}
}
