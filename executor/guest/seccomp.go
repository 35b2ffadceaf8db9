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

// seccompMonitor denies the watched system calls, and counts them.
type seccompMonitor struct {
	out   *tunnel.Writer
	names map[int]string
	user  account

	mu             sync.Mutex
	seen, reported map[string]int64
}

// startSeccompMonitor filters the guest itself, and so every job. Where the kernel cannot notify the guest, as
// under gVisor, the calls are still denied, but not reported.
func startSeccompMonitor(out *tunnel.Writer, user account) (*seccompMonitor, error) {
	table, err := arch.GetInfo("")
	if err != nil {
		return nil, err
	}
	s := &seccompMonitor{out: out, names: table.SyscallNumbers, user: user, seen: map[string]int64{}, reported: map[string]int64{}}
	missing := unavailableCalls
	if user.shared { // Such a box has no cgroup either.
		missing = append(missing, unmeteredCalls...)
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if !user.sudoer {
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			return nil, fmt.Errorf("give up new privileges: %w", err)
		}
	}
	const allThreads = unix.SECCOMP_FILTER_FLAG_TSYNC
	listener, err := install(filter(table, missing, unix.SECCOMP_RET_USER_NOTIF, unix.SECCOMP_RET_USER_NOTIF),
		allThreads|unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH|unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	if errors.Is(err, unix.EINVAL) {
		_, err = install(filter(table, missing, unix.SECCOMP_RET_ERRNO|uint32(unix.EPERM), unix.SECCOMP_RET_ALLOW), allThreads)
	} else if err == nil {
		err = s.listen(listener)
	}
	if err != nil {
		return nil, fmt.Errorf("install the system call filter: %w", err)
	}
	return s, nil
}

func install(program []unix.SockFilter, flags uintptr) (listener int, err error) {
	described := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&described)))
	if errno != 0 {
		return 0, errno
	}
	return int(fd), nil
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
				s.respond(fd)
			}
		}
	})
	return nil
}

// notification is struct seccomp_notif.
type notification struct {
	id        uint64
	caller    int32
	_         uint32
	number    int32
	_         uint32
	_         uint64
	arguments [6]uint64
}

func (s *seccompMonitor) respond(listener uintptr) {
	var request notification
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&request))); errno != 0 {
		return
	}
	response := struct { // struct seccomp_notif_resp
		id    uint64
		_     int64
		error int32
		flags uint32
	}{id: request.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	if name := s.names[int(request.number)]; !s.inspectsOwnProcess(name, request) {
		s.count(name)
		response.error, response.flags = -int32(unix.EPERM), 0
	}
	_, _, _ = unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&response)))
}

// inspectsOwnProcess reports whether a call is a debugger's, between two of the job's processes. It decides only what is
// recorded: the kernel itself keeps a job from the guest and the resident, so a race with this check gains nothing.
func (s *seccompMonitor) inspectsOwnProcess(name string, call notification) bool {
	var other int
	switch {
	case name == "ptrace" && call.arguments[0] == unix.PTRACE_TRACEME:
		caller, _ := readProcess(int(call.caller))
		other = caller.parent
	case name == "ptrace":
		other = int(int32(call.arguments[1]))
	case name == "process_vm_readv" || name == "process_vm_writev":
		other = int(int32(call.arguments[0]))
	default:
		return false
	}
	p, err := proc.Proc(other)
	if err != nil {
		return true // The kernel answers that there is no such process.
	}
	status, err := p.NewStatus()
	return err != nil || status.TGID != 1 && (s.user.sudoer || status.UIDs[0] == uint64(s.user.id))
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
