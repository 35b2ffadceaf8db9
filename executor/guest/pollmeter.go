package guest

import (
	"errors"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

// inodeCost is about what the kernel spends on each file of a tmpfs.
const inodeCost = 1024

// pollMeter serves where the box has no cgroup of its own. The kernel then kills nothing, so passing
// the limit at a reading counts as the kill, and the guest carries it out.
type pollMeter struct {
	kills   int64
	threads int
}

func (m *pollMeter) interval() time.Duration { return 10 * time.Millisecond }

func (m *pollMeter) cpu() time.Duration {
	var reaped unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &reaped)
	return time.Duration(reaped.Utime.Nano()+reaped.Stime.Nano()) + cpuOf(listProcesses())
}

func (m *pollMeter) memoryKills(limit int64) int64 {
	if limit == 0 {
		return m.kills
	}
	var files, resident, own int64
	for _, dir := range []string{wire.Sandbox, "/tmp", "/dev/shm"} {
		var fs unix.Statfs_t
		if unix.Statfs(dir, &fs) == nil {
			files += int64(fs.Blocks-fs.Bfree)*fs.Bsize + int64(fs.Files-fs.Ffree)*inodeCost
		}
	}
	processes := listProcesses()
	m.threads = 0
	for _, p := range processes {
		resident, m.threads = resident+p.resident, m.threads+p.threads
	}
	if files+resident <= limit {
		return m.kills
	}
	// Resident sizes count shared pages many times. The exact share is too slow to read every time.
	for _, p := range processes {
		own += p.proportionalMemory()
	}
	if files+own > limit {
		m.kills++
	}
	return m.kills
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
