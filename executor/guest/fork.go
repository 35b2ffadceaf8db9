package guest

import (
	"fmt"
	"math/bits"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// os/exec cannot set rlimits, affinity or the OOM score between fork and exec, and its vfork makes the
// child inherit the guest's peak memory. So the guest forks by itself. The child must not touch the Go
// runtime, so all that it does is laid out beforehand as a list of system calls, in memory shared with
// it. Since it needs nothing else, the guest's own memory is left out of the fork, which makes that cheap.

const (
	maxSteps   = 32
	sigsetSize = 8
)

type step struct {
	trap     uintptr
	args     [5]uintptr
	optional bool
}

// script is the shared memory. It holds no Go pointers.
type script struct {
	steps [maxSteps]step
	count int
	// A child that gives up leaves the step and the error here.
	failed int
	errno  syscall.Errno
	// data has room for the most arguments and variables that a job may have.
	data [4 << 20]byte
}

// forker starts one child at a time.
type forker struct {
	script *script
	used   int
	what   [maxSteps]string
	forks  uint
}

// excludeHeapFromForks leaves the guest's own memory out of forks. What the Go runtime maps later needs another call.
func excludeHeapFromForks() {
	self, err := proc.Self()
	if err != nil {
		return
	}
	mappings, _ := self.ProcMaps()
	for _, m := range mappings {
		if p := m.Perms; p.Private && !p.Execute && p.Read == p.Write {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.StartAddr, m.EndAddr-m.StartAddr, unix.MADV_DONTFORK)
		}
	}
}

func newForker() (*forker, error) {
	excludeHeapFromForks()
	shared, err := unix.Mmap(-1, 0, int(unsafe.Sizeof(script{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, fmt.Errorf("map memory: %w", err)
	}
	return &forker{script: (*script)(unsafe.Pointer(&shared[0]))}, nil
}

// reset starts a new script. The last child must have ended.
func (f *forker) reset() { f.script.count, f.script.errno, f.used = 0, 0, 0 }

// add appends a step that must succeed.
func (f *forker) add(what string, trap uintptr, args ...uintptr) {
	s := step{trap: trap, optional: what == ""}
	copy(s.args[:], args)
	f.script.steps[f.script.count], f.what[f.script.count] = s, what
	f.script.count++
}

// try appends a step whose failure does not matter.
func (f *forker) try(trap uintptr, args ...uintptr) { f.add("", trap, args...) }

// place copies values to where the child can see them, with a zero after them, and returns their address.
func place[T any](f *forker, values ...T) uintptr {
	const word = 8
	size := len(values) * int(unsafe.Sizeof(values[0]))
	room := f.script.data[f.used : f.used+size+word]
	clear(room[copy(room, unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), size)):])
	f.used += (size + word) &^ (word - 1)
	return uintptr(unsafe.Pointer(&room[0]))
}

func (f *forker) text(s string) uintptr { return place(f, []byte(s)...) }

func (f *forker) texts(all []string) uintptr {
	addresses := make([]uintptr, len(all))
	for i, s := range all {
		addresses[i] = f.text(s)
	}
	return place(f, addresses...)
}

// start forks a child that takes the steps, the last of which should be an exec.
func (f *forker) start() (pid int, err error) {
	if f.forks++; f.forks >= 8 && (bits.OnesCount(f.forks) == 1 || f.forks%256 == 0) {
		excludeHeapFromForks()
	}
	child, errno := fork(f.script, uintptr(os.Getpagesize()))
	if errno != 0 {
		return 0, fmt.Errorf("fork: %w", errno)
	}
	return int(child), nil
}

// fault says, once the child has ended, whether it gave up before it became the program.
func (f *forker) fault() error {
	if f.script.errno == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", f.what[f.script.failed], f.script.errno)
}

// fork returns only in the parent. With signals blocked and no stack check, nothing can enter the
// runtime or move the stack, of which the child gets the pages around this frame.
//
//go:nosplit
//go:norace
func fork(s *script, page uintptr) (pid uintptr, errno syscall.Errno) {
	const reach = 1024 // Past what the linker allows a chain of nosplit calls.
	all, before := ^uint64(0), uint64(0)
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK,
		uintptr(unsafe.Pointer(&all)), uintptr(unsafe.Pointer(&before)), sigsetSize, 0, 0)
	stack := (uintptr(unsafe.Pointer(&all)) - reach) &^ (page - 1)
	size := uintptr(unsafe.Pointer(&all)) + reach - stack
	_, _, _ = syscall.RawSyscall6(unix.SYS_MADVISE, stack, size, unix.MADV_DOFORK, 0, 0, 0)
	pid, _, errno = syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if pid != 0 || errno != 0 {
		_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&before)), 0, sigsetSize, 0, 0)
		return pid, errno
	}
	for i := 0; i < s.count && i < maxSteps; i++ {
		next := &s.steps[i]
		_, _, errno = syscall.RawSyscall6(next.trap, next.args[0], next.args[1], next.args[2], next.args[3], next.args[4], 0)
		if errno != 0 && !next.optional {
			s.failed, s.errno = i, errno
			break
		}
	}
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 127, 0, 0, 0, 0, 0)
	}
}
