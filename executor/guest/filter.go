package guest

import (
	"slices"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

const namespaceFlags = unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC |
	unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET

// These calls fail with ENOSYS and are not reported, since programs probe for them and do without. A filter
// cannot see the flags of clone3; the others expose much of the kernel.
var unavailableCalls = []string{"clone3", "io_uring_setup", "userfaultfd", "perf_event_open"}

// These hold memory that a pollMeter cannot see.
var unmeteredCalls = []string{"memfd_create", "shmget"}

// The offsets in struct seccomp_data. An argument's is that of its lower half.
const (
	callNumber     = 0
	architecture   = 4
	firstArgument  = 16
	fourthArgument = 40
)

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func jump(test uint16, value uint32, ifTrue, ifFalse uint8) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: ifTrue, Jf: ifFalse}
}

func result(action uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
}

// ifEqual runs body only if the value that was loaded is the given one.
func ifEqual(value uint32, body ...unix.SockFilter) []unix.SockFilter {
	return append([]unix.SockFilter{jump(unix.BPF_JEQ, value, 0, uint8(len(body)))}, body...)
}

// filter answers the watched calls with deny, but those that begin to inspect another process with inspect.
func filter(table *arch.Info, missing []string, deny, inspect uint32) []unix.SockFilter {
	const x32 = 0x40000000 // This bit marks a call of the x32 interface.
	const noSuchCall = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)

	// Another architecture numbers its calls differently, so it gets none.
	program := []unix.SockFilter{
		load(architecture), jump(unix.BPF_JEQ, uint32(table.ID), 1, 0), result(noSuchCall),
		load(callNumber), jump(unix.BPF_JGE, x32, 0, 1), result(noSuchCall),
	}
	for _, name := range missing {
		program = append(program, ifEqual(uint32(table.SyscallNames[name]), result(noSuchCall))...)
	}
	for _, name := range wire.Watched {
		body := []unix.SockFilter{result(deny)}
		switch name {
		case "clone", "unshare":
			body = []unix.SockFilter{load(firstArgument), jump(unix.BPF_JSET, namespaceFlags, 0, 1), result(deny), result(unix.SECCOMP_RET_ALLOW)}
		case "process_vm_readv", "process_vm_writev":
			body = []unix.SockFilter{result(inspect)}
		case "ptrace":
			body = ptraceFilter(inspect)
		}
		program = append(program, ifEqual(uint32(table.SyscallNames[name]), body...)...)
	}
	return append(program, result(unix.SECCOMP_RET_ALLOW))
}

// ptraceFilter refuses PTRACE_O_TRACEEXIT. With it a process stops even after SIGKILL, so two that traced each other
// could never be killed.
func ptraceFilter(inspect uint32) []unix.SockFilter {
	const oldSetOptions = 21
	withOptions := func(request, action uint32) []unix.SockFilter {
		return ifEqual(request,
			load(fourthArgument), jump(unix.BPF_JSET, unix.PTRACE_O_TRACEEXIT, 0, 1), result(unix.SECCOMP_RET_ERRNO|uint32(unix.EINVAL)), result(action))
	}
	return slices.Concat(
		[]unix.SockFilter{load(firstArgument)},
		ifEqual(unix.PTRACE_TRACEME, result(inspect)), ifEqual(unix.PTRACE_ATTACH, result(inspect)), withOptions(unix.PTRACE_SEIZE, inspect),
		withOptions(unix.PTRACE_SETOPTIONS, unix.SECCOMP_RET_ALLOW), withOptions(oldSetOptions, unix.SECCOMP_RET_ALLOW),
		[]unix.SockFilter{result(unix.SECCOMP_RET_ALLOW)},
	)
}
