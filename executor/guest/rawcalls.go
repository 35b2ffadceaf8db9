package guest

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An ordinary system call wakes the Go runtime's monitor thread, which then costs a short job more than the
// guest's own work does. These wrappers bypass the runtime. While one blocks, the whole guest does, so none may
// be used on anything that a living job could lock, such as its pipes.

func resultOf(value, _ uintptr, errno unix.Errno) (int, error) {
	if errno != 0 {
		return 0, errno
	}
	return int(value), nil
}

// rawCall makes a call whose arguments are plain numbers.
func rawCall(trap uintptr, a, b, c int) (int, error) {
	return resultOf(unix.RawSyscall(trap, uintptr(a), uintptr(b), uintptr(c)))
}

// rawTransfer makes a call that takes a descriptor, a buffer, and perhaps an offset, which is 0.
func rawTransfer(trap uintptr, fd int, buffer []byte) (int, error) {
	return resultOf(unix.RawSyscall6(trap, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(buffer))), uintptr(len(buffer)), 0, 0, 0))
}

func rawClose(fd int) { _, _ = rawCall(unix.SYS_CLOSE, fd, 0, 0) }

// rawWait is wait4 for any child that has ended already.
func rawWait(status *unix.WaitStatus, spent *unix.Rusage) (pid int, err error) {
	const anyChild = ^uintptr(0)
	return resultOf(unix.RawSyscall6(unix.SYS_WAIT4, anyChild, uintptr(unsafe.Pointer(status)), unix.WNOHANG|unix.WALL, uintptr(unsafe.Pointer(spent)), 0, 0))
}

// rawEvents returns the events that an epoll descriptor has now.
func rawEvents(epoll int, into []unix.EpollEvent) []unix.EpollEvent {
	n, _ := resultOf(unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll), uintptr(unsafe.Pointer(&into[0])), uintptr(len(into)), 0, 0, 0))
	return into[:n]
}

func ownCPUTime() time.Duration {
	var own unix.Timespec
	_, _, _ = unix.RawSyscall(unix.SYS_CLOCK_GETTIME, unix.CLOCK_PROCESS_CPUTIME_ID, uintptr(unsafe.Pointer(&own)), 0)
	return time.Duration(own.Nano())
}
