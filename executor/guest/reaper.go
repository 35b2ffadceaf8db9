package guest

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// usage adds up the processes that have ended, and notes how the main one did.
type usage struct {
	main   int
	ended  bool
	status unix.WaitStatus
	cpu    time.Duration
	peak   int64
}

// reap collects ended processes, orphans too, and reports whether any still lives.
func (u *usage) reap(options int) (alive bool) {
	for {
		var (
			status unix.WaitStatus
			spent  unix.Rusage
		)
		pid, err := unix.Wait4(-1, &status, options|unix.WALL, &spent)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return false
		case pid == 0:
			return true
		case pid == u.main && !u.ended:
			u.ended, u.status = true, status
		}
		u.cpu += time.Duration(spent.Utime.Nano() + spent.Stime.Nano())
		u.peak = max(u.peak, spent.Maxrss<<10)
	}
}

// killAll returns once the guest is the only process in the box. The kernel signals them all under
// one lock, so not even a fork bomb slips through.
func killAll(u *usage) {
	if u.reap(unix.WNOHANG) {
		_ = unix.Kill(-1, unix.SIGKILL)
		u.reap(0)
	}
}
