package guest

import (
	"errors"
	"fmt"
	"math/bits"
	"os"
	"runtime"
	"sync"
	"unsafe"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/tunnel"
)

const namespaceFlags = unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC |
	unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET

// These calls fail with ENOSYS and are not reported, since programs probe for them and do without. A filter
// cannot see the flags of clone3; the others expose much of the kernel.
var unavailableCalls = []string{"clone3", "io_uring_setup", "userfaultfd", "perf_event_open"}

// These hold memory that a pollMeter cannot see.
var unmeteredCalls = []string{"memfd_create", "shmget"}

// seccompMonitor denies the watched system calls, and counts them.
type seccompMonitor struct {
	out   *tunnel.Writer
	names map[int]string

	mu             sync.Mutex
	seen, reported map[string]int64
}

// startSeccompMonitor filters the guest itself, and so every job. Where the kernel cannot notify the guest, as
// under gVisor, the calls are still denied, but not reported.
func startSeccompMonitor(out *tunnel.Writer, noCgroup bool) (*seccompMonitor, error) {
	table, err := arch.GetInfo("")
	if err != nil {
		return nil, err
	}
	s := &seccompMonitor{out: out, names: table.SyscallNumbers, seen: map[string]int64{}, reported: map[string]int64{}}
	missing := unavailableCalls
	if noCgroup {
		missing = append(missing, unmeteredCalls...)
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("give up new privileges: %w", err)
	}
	const allThreads = unix.SECCOMP_FILTER_FLAG_TSYNC
	listener, err := install(filter(table, missing, unix.SECCOMP_RET_USER_NOTIF),
		allThreads|unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH|unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	if errors.Is(err, unix.EINVAL) {
		_, err = install(filter(table, missing, unix.SECCOMP_RET_ERRNO|uint32(unix.EPERM)), allThreads)
	} else if err == nil {
		err = s.listen(listener)
	}
	if err != nil {
		return nil, fmt.Errorf("install the system call filter: %w", err)
	}
	return s, nil
}

func filter(table *arch.Info, missing []string, deny uint32) []unix.SockFilter {
	// The offsets in struct seccomp_data, and the bit that marks the x32 interface.
	const number, architecture, firstArgument, x32 = 0, 4, 16, 0x40000000
	const noSuchCall = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	jump := func(test uint16, value uint32, ifTrue, ifFalse uint8) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: ifTrue, Jf: ifFalse}
	}
	answer := func(action uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
	}

	// Another architecture numbers its calls differently, so it gets none.
	program := []unix.SockFilter{
		load(architecture), jump(unix.BPF_JEQ, uint32(table.ID), 1, 0), answer(noSuchCall),
		load(number), jump(unix.BPF_JGE, x32, 0, 1), answer(noSuchCall),
	}
	for _, name := range missing {
		program = append(program, jump(unix.BPF_JEQ, uint32(table.SyscallNames[name]), 0, 1), answer(noSuchCall))
	}
	for _, name := range wire.Watched {
		if call := uint32(table.SyscallNames[name]); name == "clone" || name == "unshare" {
			program = append(program, jump(unix.BPF_JEQ, call, 0, 4),
				load(firstArgument), jump(unix.BPF_JSET, namespaceFlags, 0, 1), answer(deny), answer(unix.SECCOMP_RET_ALLOW))
		} else {
			program = append(program, jump(unix.BPF_JEQ, call, 0, 1), answer(deny))
		}
	}
	return append(program, answer(unix.SECCOMP_RET_ALLOW))
}

func install(program []unix.SockFilter, flags uintptr) (listener int, err error) {
	described := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	result, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&described)))
	if errno != 0 {
		return 0, errno
	}
	return int(result), nil
}

func (s *seccompMonitor) listen(listener int) error {
	if err := unix.SetNonblock(listener, true); err != nil {
		return err
	}
	raw, err := os.NewFile(uintptr(listener), "seccomp").SyscallConn()
	if err != nil {
		return err
	}
	go raw.Read(func(fd uintptr) (done bool) { //nolint:errcheck // It goes on for the guest's whole life.
		// Receiving blocks whatever the descriptor's mode, so it is tried only when a call waits.
		for waiting := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}; ; {
			if n, err := unix.Poll(waiting, 0); n == 0 {
				return false
			} else if err == nil {
				s.deny(fd)
			}
		}
	})
	return nil
}

func (s *seccompMonitor) deny(listener uintptr) {
	var request struct { // struct seccomp_notif
		id     uint64
		_      [2]uint32
		number int32
		_      [60]byte
	}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&request))); errno != 0 {
		return
	}
	s.count(s.names[int(request.number)])
	response := struct { // struct seccomp_notif_resp
		id    uint64
		_     int64
		error int32
		_     uint32
	}{id: request.id, error: -int32(unix.EPERM)}
	_, _, _ = unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&response)))
}

// count reports the first try before the call returns, so that the job cannot hide it by destroying
// the box. Repeats are reported each time they double.
func (s *seccompMonitor) count(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.seen[name]++; bits.OnesCount64(uint64(s.seen[name])) == 1 {
		s.report(name)
		_ = s.out.Flush()
	}
}

func (s *seccompMonitor) report(name string) {
	if unreported := s.seen[name] - s.reported[name]; unreported > 0 {
		s.out.Queue(wire.Encode(wire.KindDenied, wire.Denied{Syscall: name, Count: unreported}))
		s.reported[name] = s.seen[name]
	}
}

// reportRest reports, at a program's end, the tries that count has not.
func (s *seccompMonitor) reportRest() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name := range s.seen {
		s.report(name)
	}
	clear(s.seen)
	clear(s.reported)
}
