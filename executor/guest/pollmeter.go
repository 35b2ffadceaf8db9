package guest

import (
	"errors"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

// inodeCost is about what the kernel spends on each file of a tmpfs.
const inodeCost = 1024

// pollMeter serves where the box has no cgroup of its own. The kernel then kills nothing, so passing
// the limit at a reading counts as the kill, and the guest carries it out.
type pollMeter struct {
	kills, threads atomic.Int64
}

func (m *pollMeter) interval() time.Duration { return 10 * time.Millisecond }

func (m *pollMeter) cpu() time.Duration {
	var reaped unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &reaped)
	return time.Duration(reaped.Utime.Nano()+reaped.Stime.Nano()) + cpuOf(listProcesses())
}

func (m *pollMeter) memoryKills(limit int64) int64 {
	if limit == 0 {
		return m.kills.Load()
	}
	var files, resident, own int64
	for _, dir := range []string{wire.Sandbox, "/tmp", "/dev/shm"} {
		var fs unix.Statfs_t
		if unix.Statfs(dir, &fs) == nil && fs.Type == unix.TMPFS_MAGIC {
			files += int64(fs.Blocks-fs.Bfree)*fs.Bsize + int64(fs.Files-fs.Ffree)*inodeCost
		}
	}
	processes := listProcesses()
	threads := 0
	for _, p := range processes {
		resident, threads = resident+p.resident, threads+p.threads
	}
	m.threads.Store(int64(threads))
	if files+resident <= limit {
		return m.kills.Load()
	}
	// Resident sizes count shared pages many times. The exact share is too slow to read every time.
	for _, p := range processes {
		own += p.proportionalMemory()
	}
	if files+own > limit {
		m.kills.Add(1)
	}
	return m.kills.Load()
}

func (p process) proportionalMemory() int64 {
	text, err := os.ReadFile("/proc/" + strconv.Itoa(p.pid) + "/smaps_rollup")
	if errors.Is(err, unix.ESRCH) {
		return 0 // It has just ended.
	} else if err != nil {
		return p.resident
	}
	return (numberAfter(text, "Pss_Anon:") + numberAfter(text, "Pss_Shmem:")) << 10
}
