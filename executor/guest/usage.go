package guest

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/wscall"
)

// usageWindow is long enough for the ticks in which /proc counts CPU time.
const usageWindow = 200 * time.Millisecond

// measureUsage takes usageWindow if any process is alive.
func measureUsage() *wscall.Usage {
	var disk unix.Statfs_t
	_ = unix.Statfs(wire.Sandbox, &disk) // The folder cannot be removed.
	usage := &wscall.Usage{DiskUsed: int64(disk.Blocks-disk.Bfree) * disk.Bsize}
	before := listProcesses()
	if len(before) == 0 {
		return usage
	}
	time.Sleep(usageWindow)
	after := listProcesses()
	usage.CPUs = max(0, float64(cpuOf(after)-cpuOf(before))/float64(usageWindow))
	for _, p := range after {
		if usage.Memory += p.resident; !p.zombie {
			usage.Processes++
		}
	}
	return usage
}
