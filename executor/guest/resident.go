package guest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

const (
	// residentTimeout bounds its start. It is shorter than the worker waits past a wall limit.
	residentTimeout = 4 * time.Second
	// A request must fit in a pipe.
	maxForkRequest = 60 << 10
)

// resident is an interpreter that forks for each job. It runs as root, like the guest, so no job can
// signal it or reach its memory.
type resident struct {
	wire.Resident
	pid int
	// env is all of its variables, and control its socket.
	env     []string
	control int
}

// ensureResident starts the resident that a program wants, if it can, and stops any other. No process of a job may be alive.
func (g *guest) ensureResident(wanted *wire.Resident) {
	if r := g.resident; r != nil {
		new(usage).reap()
		if wanted != nil && slices.Equal(r.Argv, wanted.Argv) && slices.Equal(r.Env, wanted.Env) && unix.Kill(r.pid, 0) == nil {
			return
		}
		g.stopResident(new(usage))
	}
	if wanted == nil || g.account.shared || g.residentFailed {
		return
	}
	if g.residentFailed = g.startResident(*wanted) != nil; g.residentFailed {
		g.stopResident(new(usage))
	}
}

func (g *guest) stopResident(u *usage) {
	if killAll(u); g.resident != nil {
		rawClose(g.resident.control)
	}
	g.resident = nil
}

func (g *guest) startResident(wanted wire.Resident) error {
	binary, err := g.find(wanted.Argv[0], g.account.env)
	if err != nil {
		return err
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	_ = unix.SetNonblock(ends[0], true)
	// With the job's home it would run, as root, what the job has put there.
	env := g.account.environment(append(slices.Clone(wanted.Env), "HOME=/nonexistent"), "")
	g.resident = &resident{Resident: wanted, env: env, control: ends[0]}
	// Its standard streams are pipes, as a job's are, since the interpreter notes what kind they are.
	var pipe [2]int
	if err = unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err == nil {
		f := g.forker
		f.reset()
		for target, fd := range []int{pipe[0], pipe[1], pipe[1], ends[1]} {
			f.add("connect a stream", unix.SYS_DUP3, uintptr(fd), uintptr(target))
		}
		f.add("unblock signals", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, place(f, uint64(0)), 0, sigsetSize)
		f.add("run "+binary, unix.SYS_EXECVE, f.text(binary), f.texts(wanted.Argv), f.texts(env))
		g.resident.pid, err = f.start()
		defer unix.Close(pipe[0])
		_ = unix.Close(pipe[1])
	}
	if _ = unix.Close(ends[1]); err != nil {
		return err
	}
	ready, err := g.resident.receive(g.poller, residentTimeout)
	if err == nil && ready == nil {
		err = os.ErrDeadlineExceeded
	}
	return err
}

// receive returns the resident's next message, or nil if none comes in time. It returns io.EOF if the resident has ended.
func (r *resident) receive(p *poller, timeout time.Duration) ([]byte, error) {
	message := make([]byte, 256)
	for deadline := time.Now().Add(timeout); ; {
		n, err := rawTransfer(unix.SYS_READ, r.control, message)
		switch {
		case n > 0:
			return message[:n], nil
		case !errors.Is(err, unix.EAGAIN):
			return nil, io.EOF
		}
		if err := p.watch(r.control, childEnded); err != nil || !time.Now().Before(deadline) {
			return nil, err
		}
		select {
		case <-p.ready[childEnded]:
		case <-time.After(time.Until(deadline)):
		}
	}
}

var errTooLong = errors.New("the request is too long")

// forkResident starts a job's main process as a fork of the resident. The request goes through a pipe that only the
// fork reads, so that nothing of a job is ever in the resident's memory.
func (g *guest) forkResident(request wire.Exec, stdio [3]int, spent *usage) (processTree, error) {
	encoded := g.forkRequest(request)
	if len(encoded) > maxForkRequest {
		return nil, errTooLong
	}
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, err
	}
	defer rawClose(pipe[0])
	n, _ := rawTransfer(unix.SYS_WRITE, pipe[1], encoded)
	if rawClose(pipe[1]); n < len(encoded) {
		return nil, errTooLong
	}
	r := g.resident
	spent.resident = r.pid
	err := unix.Sendmsg(r.control, []byte{0}, unix.UnixRights(stdio[0], stdio[1], stdio[2], pipe[0]), nil, unix.MSG_NOSIGNAL)
	if err = cmp.Or(err, g.poller.watch(r.control, childEnded)); err != nil {
		g.stopResident(spent)
		return nil, fmt.Errorf("the resident interpreter did not fork: %w", err)
	}
	return &forked{guest: g, spent: spent}, nil
}

// forkRequest says what a fork does in place of the steps of forkConfined. It is words between NULs: several
// lists, each led by its length. The variables are those that differ from the resident's own.
func (g *guest) forkRequest(request wire.Exec) []byte {
	var cores, limits []string
	for _, core := range request.Cores {
		cores = append(cores, strconv.Itoa(core))
	}
	for _, limit := range limitsOf(request) {
		limits = append(limits, strconv.Itoa(limit.resource), strconv.FormatUint(limit.value, 10))
	}
	env := g.account.environment(request.Env, request.Path)
	changed := slices.DeleteFunc(env, func(entry string) bool { return slices.Contains(g.resident.env, entry) })
	var words []string
	for _, list := range [][]string{{strconv.Itoa(g.account.id), path.Join(wire.Sandbox, request.Dir)}, cores, limits, request.Argv, changed} {
		words = append(append(words, strconv.Itoa(len(list))), list...)
	}
	return []byte(strings.Join(words, "\x00"))
}

// forked is a program that runs in a fork of the resident, which reaps all of its processes and reports each.
type forked struct {
	guest *guest
	spent *usage
	// empty is set once the resident has no child left. lost is set if it cannot tell.
	empty, lost bool
	fault       error
}

// residentReport tells of one process that has ended. Any other message says why a fork could not confine itself.
type residentReport struct {
	mark           byte // '='
	isMain, others bool
	status         unix.WaitStatus
	spent          unix.Rusage
}

func (f *forked) collect() {
	for more := true; more && !f.empty && !f.lost; {
		more = f.receive(0)
	}
}

// receive reports whether a message came.
func (f *forked) receive(timeout time.Duration) bool {
	var report residentReport
	fields := unsafe.Slice((*byte)(unsafe.Pointer(&report)), unsafe.Sizeof(report))
	message, err := f.guest.resident.receive(f.guest.poller, timeout)
	switch {
	case message == nil && err == nil:
		return false
	case err != nil:
		f.lose(errors.New("the resident interpreter ended"))
	case copy(fields, message) < len(fields) || report.mark != '=':
		f.lose(fmt.Errorf("the resident interpreter did not fork: %s", message))
	default:
		f.spent.add(report.isMain, report.status, &report.spent)
		f.empty = !report.others
	}
	return true
}

// lose marks the program as killed. end then kills it.
func (f *forked) lose(fault error) {
	if f.lost = true; !f.spent.ended {
		f.spent.ended, f.spent.status, f.fault = true, unix.WaitStatus(unix.SIGKILL), fault
	}
}

// end returns once nothing is alive in the box but the guest and its resident.
func (f *forked) end() error {
	// The signal is repeated, since it misses a fork that has not yet become the job's user.
	for deadline := time.Now().Add(residentTimeout / 2); !f.empty && !f.lost; {
		if time.Now().After(deadline) || f.guest.account.killProcesses() != nil {
			f.lose(nil)
		} else {
			f.receive(10 * time.Millisecond)
		}
	}
	if f.lost {
		f.guest.stopResident(f.spent)
	}
	return f.fault
}

// killProcesses kills the job user's processes and spares root's. For that call the thread takes the user's effective
// id, and a real id that nobody has, so that the user cannot signal it in turn.
func (a account) killProcesses() error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, uintptr(a.id-1), uintptr(a.id), 0); errno != 0 {
		return errno
	}
	_ = unix.Kill(-1, unix.SIGKILL)
	_, _, _ = unix.RawSyscall(unix.SYS_SETRESUID, 0, 0, 0) // The saved id is 0, so it cannot fail.
	return nil
}
