package guest

import (
	"cmp"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

const (
	// execTimeout bounds the time from a fork to its exec, in which another process of the job's could stop it.
	execTimeout = 5 * time.Second
	// A program's processes inherit its mark as their limit on file locks, which the kernel no longer uses. Any process
	// can read it, and it survives a new session and the death of a parent.
	markResource = unix.RLIMIT_LOCKS
	firstMark    = 1 << 30
)

// sessionTrees starts the programs of sessions, and tells their processes apart. It reaps every process that
// ends in a workspace's box.
type sessionTrees struct {
	guest *guest

	// mu is also held for each fork, so that no child is reaped before it is known.
	mu sync.Mutex
	// running is by the id of the main process.
	running map[int]*sessionTree
	started uint64
	polling bool
}

// sessionTree is the processes of one program of a session.
type sessionTree struct {
	all          *sessionTrees
	main         int
	mark         uint64
	before       reading
	ended        chan struct{}
	stopWatching func()

	// The mutex of all guards these. alone says that the box has had no other processes since the start.
	spent usage
	alone bool
}

func (k *sessionTrees) start(request wire.Exec, stdio [3]int) (*sessionTree, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	g := k.guest
	k.started++
	t := &sessionTree{all: k, mark: firstMark + k.started, ended: make(chan struct{}), alone: !k.reapLocked() && len(k.running) == 0}
	t.before = reading{time: time.Now(), cpu: g.meter.cpu(), memoryKills: g.meter.memoryKills(0)}
	if err := t.fork(request, stdio); err != nil {
		return nil, err
	}
	for _, other := range k.running {
		other.alone = false
	}
	k.running[t.main] = t
	if _, polled := g.meter.(*pollMeter); polled && !k.polling {
		k.polling = true
		go k.poll(request.Memory, request.Processes)
	}
	return t, nil
}

// fork returns once the child has become the program, since the next fork reuses its script.
func (t *sessionTree) fork(request wire.Exec, stdio [3]int) error {
	g := t.all.guest
	closedByExec, childEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer closedByExec.Close()
	t.main, err = g.forkConfined(request, stdio, t.mark)
	if _ = childEnd.Close(); err != nil {
		return err
	}
	_ = closedByExec.SetDeadline(time.Now().Add(execTimeout))
	if _, err = io.Copy(io.Discard, closedByExec); err == nil {
		err = g.forker.fault()
	}
	if err == nil {
		t.stopWatching, err = g.children.watch(t.main)
	}
	if err != nil {
		_ = unix.Kill(t.main, unix.SIGKILL)
		_, _ = unix.Wait4(t.main, nil, unix.WALL, nil)
	}
	return err
}

// reap collects ended processes, and reports whether any still lives.
func (k *sessionTrees) reap() (alive bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.reapLocked()
}

func (k *sessionTrees) reapLocked() (alive bool) {
	return reapEach(rawWait, func(pid int, status unix.WaitStatus, spent *unix.Rusage) {
		for _, t := range k.running {
			if isMain := pid == t.main && !t.spent.ended; isMain {
				close(t.ended)
				t.spent.add(true, status, spent)
			} else if t.alone {
				t.spent.add(false, status, spent)
			}
		}
	})
}

// killAll returns once the guest is the only process in the box.
func (k *sessionTrees) killAll() {
	for k.reap() {
		_ = unix.Kill(-1, unix.SIGKILL)
		time.Sleep(time.Millisecond)
	}
}

// poll holds a box that has no cgroup to its limits for as long as it has processes, between jobs too. Like the
// kernel, it frees memory by killing the largest process.
func (k *sessionTrees) poll(memory int64, processes int) {
	for g := k.guest; ; time.Sleep(g.meter.interval()) {
		k.mu.Lock()
		alive := k.reapLocked()
		k.polling = alive
		if k.mu.Unlock(); !alive {
			return
		}
		before := g.meter.memoryKills(0)
		if g.meter.memoryKills(memory) > before {
			if all := listProcesses(); len(all) > 0 {
				_ = unix.Kill(slices.MaxFunc(all, func(a, b process) int { return cmp.Compare(a.resident, b.resident) }).pid, unix.SIGKILL)
			}
		} else if g.hasTooManyProcesses(2 * processes) {
			_ = unix.Kill(-1, unix.SIGKILL) // The programs that are running were stopped at half as many.
		}
	}
}

// members returns the program's living processes: those in its session or with its mark, and their descendants.
func (t *sessionTree) members() (members []process) {
	rest, inside := listProcesses(), map[int]bool{}
	for _, p := range rest {
		inside[p.pid] = p.session == t.main || markOf(p.pid) == t.mark
	}
	for before := -1; before != len(rest); {
		before = len(rest)
		rest = slices.DeleteFunc(rest, func(p process) bool {
			if inside[p.pid] = inside[p.pid] || inside[p.parent]; inside[p.pid] {
				members = append(members, p)
			}
			return inside[p.pid]
		})
	}
	return members
}

func markOf(pid int) uint64 {
	p, err := proc.Proc(pid)
	if err != nil {
		return 0
	}
	limits, _ := p.Limits()
	return limits.FileLocks
}

// kill ends the program's processes and spares the others. If the program forks too fast for that, it kills all.
func (t *sessionTree) kill() {
	for try := 0; try < 200 && !t.killIfAlone(); try++ {
		t.all.reap()
		victims := slices.DeleteFunc(t.members(), func(p process) bool { return p.zombie })
		select {
		case <-t.ended:
			if len(victims) == 0 {
				return
			}
		default:
		}
		for _, p := range victims {
			_ = unix.Kill(p.pid, unix.SIGKILL)
		}
		time.Sleep(5 * time.Millisecond)
	}
	if !t.killIfAlone() {
		t.all.killAll()
	}
}

// killIfAlone holds the mutex throughout, so that no other program starts meanwhile.
func (t *sessionTree) killIfAlone() bool {
	t.all.mu.Lock()
	defer t.all.mu.Unlock()
	for t.alone && t.all.reapLocked() {
		_ = unix.Kill(-1, unix.SIGKILL)
		time.Sleep(time.Millisecond)
	}
	return t.alone
}

func (t *sessionTree) isAlone() bool {
	t.all.mu.Lock()
	defer t.all.mu.Unlock()
	return t.alone
}

// cpu is the program's CPU time. The box's total will not do if it has had other processes too.
func (t *sessionTree) cpu() time.Duration {
	t.all.mu.Lock()
	reaped, alone := t.spent.cpu, t.alone
	t.all.mu.Unlock()
	if alone {
		return max(reaped, t.all.guest.meter.cpu()-t.before.cpu)
	}
	return reaped + cpuOf(t.members())
}

// finish is called once the main process has ended.
func (t *sessionTree) finish() (spent usage, alone bool) {
	t.all.mu.Lock()
	defer t.all.mu.Unlock()
	if t.stopWatching(); t.all.running[t.main] == t {
		delete(t.all.running, t.main)
	}
	return t.spent, t.alone
}
