package guest

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// clockTick is the unit of times in /proc, on every architecture that Go supports.
const clockTick = 10 * time.Millisecond

type process struct {
	pid, parent, session, threads int
	born                          int64
	// cpu includes the children that it has waited for.
	cpu      time.Duration
	resident int64
}

func readProcess(pid int) (process, bool) {
	file, err := openLive("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return process{}, false
	}
	defer unix.Close(int(file))
	var buffer [1024]byte
	text := file.read(buffer[:])
	// The fields are numbered as in proc(5). The second is a name, which can hold anything.
	fields := bytes.Fields(text[bytes.LastIndexByte(text, ')')+1:])
	if len(fields) < 22 {
		return process{}, false
	}
	field := func(n int) int64 {
		value, _ := strconv.ParseInt(string(fields[n-3]), 10, 64)
		return value
	}
	return process{
		pid: pid, parent: int(field(4)), session: int(field(6)), threads: int(field(20)), born: field(22),
		cpu:      time.Duration(field(14)+field(15)+field(16)+field(17)) * clockTick,
		resident: field(24) * int64(os.Getpagesize()),
	}, true
}

// listPIDs returns all but the guest's.
func listPIDs() (pids []int) {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	for _, name := range names {
		if name[0] <= '9' && name != "1" {
			pid, _ := strconv.Atoi(name)
			pids = append(pids, pid)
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

// newcomers returns the processes that are neither elders, nor in an elder's session, nor descended from those.
func newcomers(elders []process) []process {
	left, spared := listProcesses(), map[int]bool{}
	for before := -1; before != len(left); {
		before = len(left)
		left = slices.DeleteFunc(left, func(p process) bool {
			spared[p.pid] = spared[p.parent] || slices.ContainsFunc(elders, func(elder process) bool {
				return elder.session == p.session || (elder.pid == p.pid && elder.born == p.born)
			})
			return spared[p.pid]
		})
	}
	return left
}

// killNewcomers ends one program's processes and spares the elders, unless they multiply too fast for that.
func killNewcomers(u *usage, elders []process) {
	for try := 0; len(elders) > 0 && try < 200; try++ {
		u.reap(unix.WNOHANG)
		victims := newcomers(elders)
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
