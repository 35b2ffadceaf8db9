package guest

import (
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

const (
	openFiles = 16384
	maxGroups = 1024
)

// spawned is a program whose main process is the guest's own child.
type spawned struct {
	forker       *forker
	spent        *usage
	stopWatching func()
}

func (s *spawned) collect() { s.spent.reap() }

func (s *spawned) end() error {
	s.stopWatching()
	killAll(s.spent)
	return s.forker.fault()
}

func (g *guest) spawn(request wire.Exec, stdio [3]int, spent *usage) (_ processTree, err error) {
	if spent.main, err = g.forkConfined(request, stdio, 0); err != nil {
		return nil, err
	}
	s := &spawned{forker: g.forker, spent: spent}
	if s.stopWatching, err = g.children.watch(spent.main); err != nil {
		killAll(spent)
		return nil, fmt.Errorf("watch the process: %w", err)
	}
	return s, nil
}

// forkConfined starts the job's main process, confined and as the job's user. Only a program of a session has a mark.
func (g *guest) forkConfined(request wire.Exec, stdio [3]int, mark uint64) (pid int, err error) {
	f := g.forker
	f.reset()
	who, userEnv, err := g.account.identity(request.User)
	if err != nil {
		return 0, err
	}
	env := g.account.environment(append(userEnv, request.Env...), request.Path)
	binary, err := g.find(request.Argv[0], env)
	if err != nil {
		return 0, err
	}
	// A session is slower to start than a process group.
	if mark != 0 {
		f.add("start a session", unix.SYS_SETSID)
		f.try(unix.SYS_PRLIMIT64, 0, markResource, place(f, unix.Rlimit{Cur: mark, Max: mark}))
	} else {
		f.add("start a process group", unix.SYS_SETPGID, 0, 0)
	}
	// The OOM killer should take the job before the guest. With descriptor 0 closed, open returns 0.
	cwd := unix.AT_FDCWD
	f.try(unix.SYS_CLOSE, 0)
	f.try(unix.SYS_OPENAT, uintptr(cwd), f.text("/proc/self/oom_score_adj"), unix.O_WRONLY)
	f.try(unix.SYS_WRITE, 0, f.text("1000"), 4)
	for target, fd := range stdio {
		f.add("connect a standard stream", unix.SYS_DUP3, uintptr(fd), uintptr(target))
	}
	if request.Terminal.IsSet() {
		f.add("take the terminal", unix.SYS_IOCTL, 0, unix.TIOCSCTTY, 0)
	}
	if g.account.shared {
		// The guest has a capability, in order to read all of the job's files.
		f.add("drop capabilities", unix.SYS_CAPSET, place(f, unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}), place(f, [2]unix.CapUserData{}))
		own, _ := readProcess(1)
		request.Processes += own.threads
	}
	if g.account.imageUser != "" {
		request.Processes = math.MaxInt32 // Other boxes may have the same user, so only the box's cgroup can count.
	}
	for _, l := range limitsOf(request) {
		f.add(l.what, unix.SYS_PRLIMIT64, 0, uintptr(l.resource), place(f, unix.Rlimit{Cur: l.value, Max: l.value}))
	}
	if len(request.Cores) > 0 {
		var cores unix.CPUSet
		for _, core := range request.Cores {
			cores.Set(core)
		}
		f.try(unix.SYS_SCHED_SETAFFINITY, 0, unsafe.Sizeof(cores), place(f, cores))
	}
	if user, group := uintptr(who.User), uintptr(who.Group); !g.account.shared {
		var groups []uint32
		for _, id := range who.Groups[:min(len(who.Groups), maxGroups)] {
			groups = append(groups, uint32(id))
		}
		f.add("set groups", unix.SYS_SETGROUPS, uintptr(len(groups)), place(f, groups...))
		f.add("change group", unix.SYS_SETRESGID, group, group, group)
		f.add("change user", unix.SYS_SETRESUID, user, user, user)
	}
	f.add("enter the working directory", unix.SYS_CHDIR, f.text(wire.Absolute(request.Dir)))
	f.add("unblock signals", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, place(f, uint64(0)), 0, sigsetSize)
	f.add("run "+binary, unix.SYS_EXECVE, f.text(binary), f.texts(request.Argv), f.texts(env))
	return f.start()
}

// find remembers where a program is, unless the image's files and its PATH can change.
func (g *guest) find(name string, env []string) (binary string, err error) {
	switch {
	case strings.Contains(name, "/"):
		return name, nil
	case g.account.imageUser != "":
		return search(name, env)
	case g.found[name] == "":
		if g.found[name], err = exec.LookPath(name); err != nil {
			return "", fmt.Errorf("the image has no %q on its PATH", name)
		}
	}
	return g.found[name], nil
}

// search looks for a program on the PATH of some variables.
func search(name string, env []string) (string, error) {
	for _, entry := range env {
		if dirs, isPath := strings.CutPrefix(entry, "PATH="); isPath {
			for _, dir := range filepath.SplitList(dirs) {
				if binary, err := exec.LookPath(filepath.Join("/", dir, name)); err == nil {
					return binary, nil
				}
			}
		}
	}
	return "", fmt.Errorf("the image has no %q on its PATH", name)
}

type limit struct {
	what     string
	resource int
	value    uint64
}

// limitsOf gives a program's resource limits, or as much of each as the box's own hard limit allows.
func limitsOf(request wire.Exec) []limit {
	limits := []limit{
		{"limit processes", unix.RLIMIT_NPROC, uint64(request.Processes)},
		{"limit open files", unix.RLIMIT_NOFILE, openFiles},
		{"turn off core dumps", unix.RLIMIT_CORE, 0},
	}
	if request.Stack > 0 {
		limits = append(limits, limit{"limit the stack", unix.RLIMIT_STACK, uint64(request.Stack)})
	}
	for i, l := range limits {
		var current unix.Rlimit
		_ = unix.Getrlimit(l.resource, &current)
		limits[i].value = min(l.value, current.Max)
	}
	return limits
}
