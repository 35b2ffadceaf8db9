package guest

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// usage adds up the processes that have ended, and notes how the main one did.
type usage struct {
	main int
	// resident is left out, since its figures include all earlier jobs.
	resident int
	ended    bool
	status   unix.WaitStatus
	cpu      time.Duration
	peak     int64
}

// reap collects ended processes, orphans too, and reports whether any still lives.
func (u *usage) reap() (alive bool) { return u.collect(rawWait) }

// waitFunc is wait4 for any child.
type waitFunc func(*unix.WaitStatus, *unix.Rusage) (pid int, err error)

func (u *usage) collect(wait waitFunc) (alive bool) {
	return reapEach(wait, func(pid int, status unix.WaitStatus, spent *unix.Rusage) {
		if pid != u.resident {
			u.add(pid == u.main, status, spent)
		}
	})
}

func reapEach(wait waitFunc, ended func(pid int, status unix.WaitStatus, spent *unix.Rusage)) (alive bool) {
	for {
		var (
			status unix.WaitStatus
			spent  unix.Rusage
		)
		switch pid, err := wait(&status, &spent); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return false
		case pid == 0:
			return true
		case status.Stopped(): // It asked to be traced by its parent.
		default:
			ended(pid, status, &spent)
		}
	}
}

// add counts a process that has ended. A later process can get the main one's id, so only the first is taken for it.
func (u *usage) add(isMain bool, status unix.WaitStatus, spent *unix.Rusage) {
	if isMain && !u.ended {
		u.ended, u.status = true, status
	}
	u.cpu += time.Duration(spent.Utime.Nano() + spent.Stime.Nano())
	u.peak = max(u.peak, spent.Maxrss<<10)
}

// killAll returns once the guest is the only process in the box. The kernel signals them all under
// one lock, so not even a fork bomb slips through.
func killAll(u *usage) {
	if u.reap() {
		_ = unix.Kill(-1, unix.SIGKILL)
		u.collect(func(status *unix.WaitStatus, spent *unix.Rusage) (int, error) {
			return unix.Wait4(-1, status, unix.WALL, spent)
		})
	}
}
