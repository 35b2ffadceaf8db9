package guest

import (
	"time"

	"github.com/prometheus/procfs"
)

type process struct {
	pid, parent, session, threads int
	zombie                        bool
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
		pid: pid, parent: stat.PPID, session: stat.Session, threads: stat.NumThreads, zombie: stat.State == "Z" && stat.NumThreads <= 1,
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
