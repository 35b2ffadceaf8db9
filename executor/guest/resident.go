package guest

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"runtime"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

const (
	// residentTimeout bounds its start, and each fork. It is shorter than the worker waits past a wall limit.
	residentTimeout = 4 * time.Second
	// A request must fit in a pipe.
	maxForkRequest = 60 << 10
)

// resident is an interpreter that forks for each job. It runs as root, like the guest, so no job can
// signal it or reach its memory.
type resident struct {
	wire.Resident
	pid     int
	control *os.File
}

// forkRequest is what a fork of the resident does in place of the steps of spawn.
type forkRequest struct {
	Argv, Env []string
	Dir       string
	User      int
	Cores     []int
	Limits    [][2]uint64
}

// ensureResident starts the resident that a program wants, if it can, and stops any other. No process of a job may be alive.
func (g *guest) ensureResident(wanted *wire.Resident) {
	if r := g.resident; r != nil {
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
		_ = g.resident.control.Close()
	}
	g.resident = nil
}

func (g *guest) startResident(wanted wire.Resident) error {
	binary, err := g.find(wanted.Argv[0])
	if err != nil {
		return err
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	_ = unix.SetNonblock(ends[0], true)
	g.resident = &resident{Resident: wanted, control: os.NewFile(uintptr(ends[0]), "resident")}
	// Its standard streams are pipes, as a job's are, since the interpreter notes what kind they are.
	var pipe [2]int
	if err = unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err == nil {
		f := g.forker
		f.reset()
		for target, fd := range []int{pipe[0], pipe[1], pipe[1], ends[1]} {
			f.add("connect a stream", unix.SYS_DUP3, uintptr(fd), uintptr(target))
		}
		f.add("unblock signals", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, place(f, uint64(0)), 0, sigsetSize)
		// With the job's home it would run, as root, what the job has put there.
		env := g.account.environment(append(slices.Clone(wanted.Env), "HOME=/nonexistent"), "")
		f.add("run "+binary, unix.SYS_EXECVE, f.text(binary), f.texts(wanted.Argv), f.texts(env))
		g.resident.pid, err = f.start()
		defer unix.Close(pipe[0])
		_ = unix.Close(pipe[1])
	}
	if _ = unix.Close(ends[1]); err == nil {
		_, err = g.resident.readReply()
	}
	return err
}

func (r *resident) readReply() (string, error) {
	var reply [256]byte
	_ = r.control.SetReadDeadline(time.Now().Add(residentTimeout))
	n, err := r.control.Read(reply[:])
	return string(reply[:n]), err
}

var errTooLong = errors.New("the request is too long")

// fork starts a job's main process as a child of the guest's, as spawn does.
func (g *guest) fork(request wire.Exec, stdio [3]int) (pid int, err error) {
	message := forkRequest{
		Argv: request.Argv, Env: g.account.environment(request.Env, request.Path), Dir: path.Join(wire.Sandbox, request.Dir),
		User: g.account.id, Cores: request.Cores,
	}
	for _, limit := range limitsOf(request) {
		message.Limits = append(message.Limits, [2]uint64{uint64(limit.resource), limit.value})
	}
	encoded, err := json.Marshal(message)
	if err != nil || len(encoded) > maxForkRequest {
		return 0, errTooLong
	}
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return 0, err
	}
	defer unix.Close(pipe[0])
	n, _ := unix.Write(pipe[1], encoded)
	if _ = unix.Close(pipe[1]); n < len(encoded) {
		return 0, errTooLong
	}
	raw, err := g.resident.control.SyscallConn()
	if err == nil {
		_ = raw.Control(func(fd uintptr) {
			err = unix.Sendmsg(int(fd), []byte{0}, unix.UnixRights(stdio[0], stdio[1], stdio[2], pipe[0]), nil, unix.MSG_NOSIGNAL)
		})
	}
	var reply string
	if err == nil {
		reply, err = g.resident.readReply()
	}
	if pid, _ = strconv.Atoi(reply); pid < 2 {
		g.stopResident(new(usage))
		return 0, fmt.Errorf("the resident interpreter did not fork: %s %w", reply, err)
	}
	return pid, nil
}

// killJob returns once nothing is alive in the box but the guest and its resident.
func (g *guest) killJob(u *usage) {
	if g.resident == nil {
		killAll(u)
		return
	}
	// After one signal to all of the user's processes none can fork, so a listing misses none.
	for try := 0; try < 100 && g.account.killProcesses() == nil; try++ {
		u.reap(unix.WNOHANG)
		switch left := listPIDs(); {
		case len(left) == 1 && left[0] == g.resident.pid:
			return
		case !slices.Contains(left, g.resident.pid):
			try = 100
		}
		time.Sleep(time.Duration(try+1) * 100 * time.Microsecond)
	}
	g.stopResident(u)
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
