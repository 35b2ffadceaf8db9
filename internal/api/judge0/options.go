package judge0

import (
	"math"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

// Options is the fields of a submission that have defaults. Times are in seconds, and sizes in KB.
type Options struct {
	CPUTimeLimit     float64 `json:"cpu_time_limit"`
	CPUExtraTime     float64 `json:"cpu_extra_time"`
	WallTimeLimit    float64 `json:"wall_time_limit"`
	MemoryLimit      int64   `json:"memory_limit"`
	StackLimit       int64   `json:"stack_limit"`
	Processes        int64   `json:"max_processes_and_or_threads"`
	MaxFileSize      int64   `json:"max_file_size"`
	NumberOfRuns     int64   `json:"number_of_runs"`
	Redirect         bool    `json:"redirect_stderr_to_stdout"`
	TimePerProcess   bool    `json:"enable_per_process_and_thread_time_limit"`
	MemoryPerProcess bool    `json:"enable_per_process_and_thread_memory_limit"`
	Network          bool    `json:"enable_network"`
}

// Defaults returns Judge0's own defaults, each lowered to the operator's ceiling if it is above it.
func Defaults(ceilings job.Limits) Options {
	return Options{
		CPUTimeLimit:  min(5, time.Duration(ceilings.CPU).Seconds()),
		WallTimeLimit: min(10, time.Duration(ceilings.Wall).Seconds()),
		MemoryLimit:   min(128000, int64(ceilings.Memory/job.KiB)),
		Processes:     min(60, int64(ceilings.Processes)),
		MaxFileSize:   min(1024, int64(ceilings.Output/job.KiB)),
		CPUExtraTime:  1, StackLimit: 64000, NumberOfRuns: 1,
	}
}

func (o Options) limits() job.Limits {
	seconds := func(s float64) job.Duration { return job.Duration(math.Round(s * float64(time.Second))) }
	return job.Limits{
		CPU: seconds(o.CPUTimeLimit), Wall: seconds(o.WallTimeLimit), Memory: job.Size(o.MemoryLimit) * job.KiB,
		Processes: int(o.Processes), Output: job.Size(o.MaxFileSize) * job.KiB,
	}
}

// options reads a submission's options, and refuses those that a job cannot honor.
func (r fieldReader) options(defaults Options) Options {
	o := defaults
	number(r, "cpu_time_limit", &o.CPUTimeLimit, 0.001)
	number(r, "cpu_extra_time", &o.CPUExtraTime, 0)
	number(r, "wall_time_limit", &o.WallTimeLimit, 0.001)
	number(r, "memory_limit", &o.MemoryLimit, 4096)
	number(r, "stack_limit", &o.StackLimit, 0)
	number(r, "max_processes_and_or_threads", &o.Processes, 1)
	number(r, "max_file_size", &o.MaxFileSize, 1)
	number(r, "number_of_runs", &o.NumberOfRuns, 1)
	o.Redirect = r.flag("redirect_stderr_to_stdout")
	const together = "limits hold for all of a program's processes together"
	for name, refusal := range map[string]struct {
		asked  bool
		reason string
	}{
		"stack_limit":    {o.StackLimit != defaults.StackLimit, "the stack has no limit of its own"},
		"number_of_runs": {o.NumberOfRuns != 1, "a submission runs once"},
		"enable_network": {r.flag("enable_network"), "a job must list the hosts that it may reach, which POST /v1/jobs can"},
		"enable_per_process_and_thread_time_limit":   {r.flag("enable_per_process_and_thread_time_limit"), together},
		"enable_per_process_and_thread_memory_limit": {r.flag("enable_per_process_and_thread_memory_limit"), together},
	} {
		if refusal.asked {
			r.addError(name, "is not supported: %s", refusal.reason)
		}
	}
	return o
}
