package attempt

import (
	"fmt"
	"strings"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

const cancelledMessage = "the job was cancelled"

// OutcomeOf turns a program's Exit into the status and message that its user sees.
func OutcomeOf(exit wire.Exit, limits job.Limits) job.Outcome {
	switch {
	case exit.Cause == wire.CauseFiles:
		return job.Outcome{Status: job.SetupFailed, Message: "the job's files could not be put in place: " + exit.Fault}
	case exit.Cause == wire.CauseWorkdir:
		return job.Outcome{Status: job.SetupFailed, Message: "the working folder " + exit.Fault + " does not exist"}
	case exit.Cause == wire.CauseUser:
		return job.Outcome{Status: job.SetupFailed, Message: exit.Fault}
	case exit.Fault != "":
		return job.Outcome{Status: job.Error, Message: "the program could not be started: " + exit.Fault}
	case exit.Cause == wire.CauseDisk:
		return job.Outcome{
			Status: job.SetupFailed, Limit: job.LimitDisk,
			Message: fmt.Sprintf("the job's code and files do not fit in its disk limit of %v", limits.Disk),
		}
	}
	o := job.Outcome{
		Status: job.Succeeded,
		Usage:  &job.Usage{WallMS: exit.Wall.Milliseconds(), CPUMS: exit.CPU.Milliseconds(), MemoryBytes: exit.Memory},
	}
	if exit.Wall == 0 {
		o.Usage = nil // The box died before it could tell.
	}
	if exit.Signal != "" {
		o.Status, o.Signal = job.Failed, fmt.Sprintf("%.16s", exit.Signal)
		o.Message = "the program was killed by " + o.Signal
	} else if o.ExitCode = &exit.Code; exit.Code != 0 {
		o.Status, o.Message = job.Failed, fmt.Sprintf("the program exited with code %d", exit.Code)
	}
	passed := func(status job.Status, limit job.Limit, what string, value fmt.Stringer) {
		o.Status, o.Limit = status, limit
		o.Message = fmt.Sprintf("the program passed its %s limit of %v", what, value)
	}
	switch exit.Cause {
	case wire.CauseWall, wire.CauseOwnWall:
		passed(job.TimedOut, job.LimitWall, "wall time", limits.Wall)
	case wire.CauseCPU:
		passed(job.TimedOut, job.LimitCPU, "CPU time", limits.CPU)
	case wire.CauseMemory:
		passed(job.OutOfMemory, job.LimitMemory, "memory", limits.Memory)
	case wire.CauseOutput:
		passed(job.OutputLimit, job.LimitOutput, "output", limits.Output)
	case wire.CauseProcesses:
		o.Status, o.Limit = job.Failed, job.LimitProcesses
		o.Message = fmt.Sprintf("the program passed its limit of %d processes", limits.Processes)
	case wire.CauseKill:
		o.Status, o.Message = job.Cancelled, cancelledMessage
	default:
	}
	return o
}

// stepOutcome is OutcomeOf for a setup script or a compiler.
func stepOutcome(exit wire.Exit, phase job.Phase, limits job.Limits) job.Outcome {
	o := OutcomeOf(exit, limits)
	o.Usage = nil
	status, who := job.SetupFailed, "the setup script"
	if phase == job.PhaseCompile {
		status, who = job.CompileFailed, "the compiler"
	}
	switch o.Status {
	case job.TimedOut:
		o.Status, o.Limit, o.Message = status, job.LimitSetup, fmt.Sprintf("%s passed the setup limit of %v", who, limits.Setup)
	case job.Failed, job.OutOfMemory, job.OutputLimit:
		o.Status, o.Message = status, strings.Replace(o.Message, "the program", who, 1)
	default:
	}
	return o
}
