package guest

import (
	"bytes"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// meter reads the box's running totals. A program's share is the difference of two readings.
type meter interface {
	// cpu is the processor time of everything but the guest.
	cpu() time.Duration
	// memoryKills counts the times that the box has passed its memory limit. With a limit of 0 it only
	// reports the count.
	memoryKills(limit int64) int64
	// interval is the longest that a running program may go without a call of memoryKills.
	interval() time.Duration
}

// cgroupMeter also sees processes that nobody waited for, which rusage does not.
type cgroupMeter struct {
	usage, events liveFile
	usageKey      string
	usageUnit     time.Duration
}

func openMeter() meter {
	const root = "/sys/fs/cgroup/"
	for _, layout := range []struct {
		usage, usageKey, events string
		unit                    time.Duration
	}{
		{"cpu.stat", "usage_usec ", "memory.events", time.Microsecond},              // version 2
		{"cpuacct/cpuacct.usage", "", "memory/memory.oom_control", time.Nanosecond}, // version 1
	} {
		usage, usageErr := openLive(root + layout.usage)
		events, eventsErr := openLive(root + layout.events)
		if usageErr == nil && eventsErr == nil {
			return cgroupMeter{usage, events, layout.usageKey, layout.unit}
		}
	}
	return new(pollMeter)
}

func (m cgroupMeter) cpu() time.Duration {
	// Reading our own clock first brings the cgroup's count of it up to date.
	own := ownCPUTime()
	return time.Duration(m.usage.number(m.usageKey))*m.usageUnit - own
}

func (m cgroupMeter) memoryKills(int64) int64 { return m.events.number("oom_kill ") }

func (m cgroupMeter) interval() time.Duration { return 100 * time.Millisecond }

// liveFile is a small file of the kernel's, kept open because it is read for every job. No job can lock it.
type liveFile int

func openLive(path string) (liveFile, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return liveFile(fd), err
}

func (f liveFile) read(into []byte) []byte {
	n, _ := rawTransfer(unix.SYS_PREAD64, int(f), into)
	return into[:n]
}

// number returns the number that follows key, or 0.
func (f liveFile) number(key string) int64 {
	var buffer [1024]byte
	return numberAfter(f.read(buffer[:]), key)
}

func numberAfter(text []byte, key string) int64 {
	_, rest, _ := bytes.Cut(text, []byte(key))
	rest = bytes.TrimLeft(rest, " ")
	if end := bytes.IndexAny(rest, " \n"); end >= 0 {
		rest = rest[:end]
	}
	value, _ := strconv.ParseInt(string(rest), 10, 64)
	return value
}
