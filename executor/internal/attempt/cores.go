package attempt

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/procfs"
)

// sampleInterval is how old a reading of the processors' load may be.
const sampleInterval = 200 * time.Millisecond

// coreAllocator pins each program to the least busy processors. With a CPU quota alone, nproc would report
// all of the host's.
type coreAllocator struct {
	mu sync.Mutex
	// programs counts those that are pinned to each core.
	programs  map[int]int
	sampledAt time.Time
	// idle is each core's idle time so far, and recentIdle how much of it came in the last sample. The
	// second breaks ties, which keeps a host's workers from all choosing the same core.
	idle, recentIdle map[int]float64
}

func newCoreAllocator() *coreAllocator {
	return &coreAllocator{programs: map[int]int{}, idle: map[int]float64{}, recentIdle: map[int]float64{}}
}

func (c *coreAllocator) allocate(from []int, n int) (chosen []int, release func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.sampledAt) > sampleInterval {
		c.sample()
	}
	chosen = slices.SortedFunc(slices.Values(from), func(a, b int) int {
		return cmp.Or(cmp.Compare(c.programs[a], c.programs[b]), cmp.Compare(c.recentIdle[b], c.recentIdle[a]))
	})[:min(n, len(from))]
	for _, core := range chosen {
		c.programs[core]++
	}
	return chosen, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, core := range chosen {
			c.programs[core]--
		}
	}
}

// sample leaves the last reading in place if /proc cannot be read, since it only breaks ties.
func (c *coreAllocator) sample() {
	c.sampledAt = time.Now()
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return
	}
	stat, _ := proc.Stat()
	for number, times := range stat.CPU {
		core := int(number)
		c.recentIdle[core], c.idle[core] = times.Idle-c.idle[core], times.Idle
	}
}
