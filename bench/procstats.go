package main

import (
	"time"

	"github.com/prometheus/procfs"
)

// clockTick is the unit of the CPU times in /proc/PID/stat.
const clockTick = 10 * time.Millisecond

// peakMemory returns the worker's peak resident memory in MiB.
func (s *stack) peakMemory() (float64, error) { return peakMemoryOf(s.worker.Process.Pid) }

func peakMemoryOf(pid int) (float64, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	status, err := process.NewStatus()
	return float64(status.VmHWM) / (1 << 20), err
}

// cpuTime returns the CPU time that the worker's threads have used so far. It reads the scheduler's counts,
// because clock ticks are too coarse for an idle worker.
func (s *stack) cpuTime() (total time.Duration, err error) {
	threads, err := procfs.AllThreads(s.worker.Process.Pid)
	for _, thread := range threads {
		stat, _ := thread.Schedstat() // A thread that has just exited counts as zero.
		total += time.Duration(stat.RunningNanoseconds)
	}
	return total, err
}

// processTreeCPU returns the CPU time of a process and of its children, including those that have exited.
func processTreeCPU(parent int) (total time.Duration, err error) {
	processes, err := procfs.AllProcs()
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil && (stat.PID == parent || stat.PPID == parent) {
			total += time.Duration(int(stat.UTime+stat.STime)+stat.CUTime+stat.CSTime) * clockTick
		}
	}
	return total, err
}
