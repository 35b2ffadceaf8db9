package guest

import (
	"slices"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

type process struct {
	pid, parent, session, threads int
	startTime                     uint64
	// cpu includes the children that it has waited for.
	cpu      time.Duration
	resident int64
}

// proc is the box's /proc, without which the guest does not start.
var proc, procErr = procfs.NewDefaultFS()

// clockTick is the unit of times in /proc, on every architecture that Go supports.
const clockTick = 10 * time.Millisecond

func readProcess(pid int) (process, bool) {
	p, err := proc.Proc(pid)
	if err != nil {
		return process{}, false
	}
	stat, err := p.Stat()
	return process{
		pid: pid, parent: stat.PPID, session: stat.Session, threads: stat.NumThreads, startTime: stat.Starttime,
		cpu: time.Duration(int(stat.UTime+stat.STime)+stat.CUTime+stat.CSTime) * clockTick, resident: int64(stat.ResidentMemory()),
	}, err == nil
}

// listPIDs returns all but the guest's.
func listPIDs() (pids []int) {
	all, _ := proc.AllProcs()
	for _, p := range all {
		if p.PID != 1 {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

func listProcesses() (all []process) {
	for _, pid := range listPIDs() {
		if p, alive := readProcess(pid); alive {
			all = append(all, p)
		}
	}
	return all
}

func cpuOf(processes []process) (total time.Duration) {
	for _, p := range processes {
		total += p.cpu
	}
	return total
}

// newProcesses returns the processes that are not preexisting, nor in the session of one that is, nor descended from those.
func newProcesses(preexisting []process) []process {
	left, spared := listProcesses(), map[int]bool{}
	for before := -1; before != len(left); {
		before = len(left)
		left = slices.DeleteFunc(left, func(p process) bool {
			spared[p.pid] = spared[p.parent] || slices.ContainsFunc(preexisting, func(old process) bool {
				return old.session == p.session || (old.pid == p.pid && old.startTime == p.startTime)
			})
			return spared[p.pid]
		})
	}
	return left
}

// killNewProcesses ends one program's processes and spares the preexisting ones. If the program forks too fast for that, it kills all.
func killNewProcesses(u *usage, preexisting []process) {
	for try := 0; len(preexisting) > 0 && try < 200; try++ {
		u.reap()
		victims := newProcesses(preexisting)
		if len(victims) == 0 && u.ended {
			return
		}
		for _, p := range victims {
			_ = unix.Kill(p.pid, unix.SIGKILL)
		}
		time.Sleep(5 * time.Millisecond)
	}
	killAll(u)
}
