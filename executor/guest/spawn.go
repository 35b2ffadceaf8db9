package guest

import (
	"errors"
	"fmt"
	"os/exec"
	"path"
	"runtime"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

// os/exec cannot set rlimits, affinity or the OOM score between fork and exec, and its vfork makes the
// child inherit the guest's peak memory. So the guest forks by itself. A forked Go process must not
// touch the runtime, so all that the child does is laid out beforehand as a list of system calls.

type step struct {
	what     string
	trap     uintptr
	args     [4]uintptr
	optional bool
}

type plan struct {
	steps []step
	// pins keeps what the steps point to alive and in place.
	pins runtime.Pinner
}

func (p *plan) add(what string, trap uintptr, args ...uintptr) {
	s := step{what: what, trap: trap}
	copy(s.args[:], args)
	p.steps = append(p.steps, s)
}

// try adds a step whose failure does not matter.
func (p *plan) try(trap uintptr, args ...uintptr) {
	p.add("", trap, args...)
	p.steps[len(p.steps)-1].optional = true
}

func pin[T any](p *plan, value *T) uintptr {
	p.pins.Pin(value)
	return uintptr(unsafe.Pointer(value))
}

func (p *plan) text(s string) uintptr { return pin(p, &append([]byte(s), 0)[0]) }

func (p *plan) texts(all []string) uintptr {
	pointers := make([]uintptr, len(all)+1)
	for i, s := range all {
		pointers[i] = p.text(s)
	}
	return pin(p, &pointers[0])
}

// limit sets a resource limit, or as much of it as the box's own hard limit allows.
func (p *plan) limit(what string, resource int, value uint64) {
	var current unix.Rlimit
	_ = unix.Getrlimit(resource, &current)
	value = min(value, current.Max)
	p.add(what, unix.SYS_PRLIMIT64, 0, uintptr(resource), pin(p, &unix.Rlimit{Cur: value, Max: value}))
}

const (
	openFiles  = 16384
	sigsetSize = 8
)

// confine lists what turns a copy of the guest into the job's process, short of exec.
func (p *plan) confine(request wire.Exec, user account, stdio [3]int) {
	p.add("start a session", unix.SYS_SETSID)
	// The OOM killer should take the job before the guest. With descriptor 0 closed, open returns 0.
	cwd := unix.AT_FDCWD
	p.try(unix.SYS_CLOSE, 0)
	p.try(unix.SYS_OPENAT, uintptr(cwd), p.text("/proc/self/oom_score_adj"), unix.O_WRONLY)
	p.try(unix.SYS_WRITE, 0, p.text("1000"), 4)
	for target, fd := range stdio {
		p.add("connect a standard stream", unix.SYS_DUP3, uintptr(fd), uintptr(target))
	}
	p.limit("limit processes", unix.RLIMIT_NPROC, uint64(request.Processes))
	p.limit("limit open files", unix.RLIMIT_NOFILE, openFiles)
	p.limit("turn off core dumps", unix.RLIMIT_CORE, 0)
	if request.Stack > 0 {
		p.limit("limit the stack", unix.RLIMIT_STACK, uint64(request.Stack))
	}
	if len(request.Cores) > 0 {
		cores := new(unix.CPUSet)
		for _, core := range request.Cores {
			cores.Set(core)
		}
		p.try(unix.SYS_SCHED_SETAFFINITY, 0, unsafe.Sizeof(*cores), pin(p, cores))
	}
	id := uintptr(user.id)
	p.add("drop groups", unix.SYS_SETGROUPS, 0, 0)
	p.add("change group", unix.SYS_SETRESGID, id, id, id)
	p.add("change user", unix.SYS_SETRESUID, id, id, id)
	p.add("enter the working directory", unix.SYS_CHDIR, p.text(path.Join(wire.Sandbox, request.Dir)))
	p.add("unblock signals", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, pin(p, new(uint64)), 0, sigsetSize)
}

// child is a forked process.
type child struct {
	pid    int
	steps  []step
	report int
}

// failure is what a child writes before it gives up.
type failure struct{ step, errno uintptr }

func spawn(request wire.Exec, user account, stdio [3]int) (child, error) {
	binary := request.Argv[0]
	if !strings.Contains(binary, "/") {
		var err error
		if binary, err = exec.LookPath(binary); err != nil {
			return child{}, fmt.Errorf("the image has no %q on its PATH", request.Argv[0])
		}
	}
	p := &plan{steps: make([]step, 0, 24)}
	defer p.pins.Unpin()
	p.confine(request, user, stdio)
	p.add("run "+binary, unix.SYS_EXECVE, p.text(binary), p.texts(request.Argv), p.texts(user.environment(request.Env)))

	var report [2]int
	if err := unix.Pipe2(report[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return child{}, fmt.Errorf("make a pipe: %w", err)
	}
	defer unix.Close(report[1])
	pid, errno := fork(p.steps, uintptr(report[1]))
	if errno != 0 {
		return child{}, errors.Join(fmt.Errorf("fork: %w", errno), unix.Close(report[0]))
	}
	return child{int(pid), p.steps, report[0]}, nil
}

// fault says, once the child has ended, whether it failed before it became the program.
func (c child) fault() error {
	defer unix.Close(c.report)
	var f failure
	if n, _ := unix.Read(c.report, unsafe.Slice((*byte)(unsafe.Pointer(&f)), unsafe.Sizeof(f))); n <= 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", c.steps[f.step].what, syscall.Errno(f.errno))
}

// fork returns only in the parent. With signals blocked and no stack check, nothing can enter the
// runtime while the child takes its steps.
//
//go:nosplit
//go:norace
func fork(steps []step, report uintptr) (pid uintptr, errno syscall.Errno) {
	all, before := ^uint64(0), uint64(0)
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK,
		uintptr(unsafe.Pointer(&all)), uintptr(unsafe.Pointer(&before)), sigsetSize, 0, 0)
	pid, _, errno = syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if pid != 0 || errno != 0 {
		_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK,
			uintptr(unsafe.Pointer(&before)), 0, sigsetSize, 0, 0)
		return pid, errno
	}
	var f failure
	for i := range steps {
		s := &steps[i]
		_, _, errno = syscall.RawSyscall6(s.trap, s.args[0], s.args[1], s.args[2], s.args[3], 0, 0)
		if errno != 0 && !s.optional {
			f = failure{uintptr(i), uintptr(errno)}
			break
		}
	}
	_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, report, uintptr(unsafe.Pointer(&f)), unsafe.Sizeof(f), 0, 0, 0)
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 127, 0, 0, 0, 0, 0)
	}
}
