package boxfs

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// AsUser calls work on a thread that has another effective user meanwhile, if the process may change that.
func AsUser(id int, work func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	const unchanged = ^uintptr(0)
	own := os.Geteuid()
	_, _, _ = unix.RawSyscall(unix.SYS_SETRESUID, unchanged, uintptr(id), unchanged)
	defer unix.RawSyscall(unix.SYS_SETRESUID, unchanged, uintptr(own), unchanged) //nolint:errcheck // It is the saved id, so this cannot fail.
	work()
}
