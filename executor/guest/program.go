package guest

import (
	"bytes"
	"cmp"
	"errors"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

// program is one Exec, from the frame that asks for it to its Exit.
type program struct {
	wire.Exec
	input chan []byte
	stops chan wire.Cause
	lease atomic.Int64
}

func newProgram(request wire.Exec) *program {
	p := &program{Exec: request, input: make(chan []byte, wire.StdinWindow+1), stops: make(chan wire.Cause, 1)}
	p.lease.Store(int64(request.Lease.Until))
	return p
}

func (p *program) queueInput(data []byte) error {
	select {
	case p.input <- bytes.Clone(data):
		return nil
	default:
		return errors.New("the worker overran the input window")
	}
}

// stop asks for the program's end. The first cause wins.
func (p *program) stop(cause wire.Cause) {
	select {
	case p.stops <- cause:
	default:
	}
}

func (g *guest) leaseLeft(p *program) time.Duration {
	return time.Duration(p.lease.Load()) - time.Since(g.readyAt)
}

// run returns once the program has ended and its output is queued. Unless Keep is set, every process that it
// started is dead too.
func (g *guest) run(p *program) wire.Exit {
	if err := cmp.Or(g.scratch.fault, g.scratch.makeDir(p.Dir)); err != nil {
		if g.scratch.fault = nil; errors.Is(err, unix.ENOSPC) {
			return wire.Exit{Cause: wire.CauseDisk}
		}
		return wire.Exit{Cause: wire.CauseFiles, Fault: err.Error()}
	}
	if g.leaseLeft(p) <= 0 {
		return wire.Exit{Cause: wire.CauseLease}
	} else if g.egress.fault != nil {
		return wire.Exit{Fault: g.egress.fault.Error()}
	}
	g.ensureResident(p.Resident)
	streams, err := openStreams(p, g.account, g.out)
	if err != nil {
		return wire.Exit{Fault: err.Error()}
	}
	before := reading{cpu: g.meter.cpu(), memoryKills: g.meter.memoryKills(0)}
	if p.Keep && new(usage).reap(unix.WNOHANG) {
		before.preexisting = listProcesses()
	}
	before.time = time.Now()
	pid, err := g.spawn(p.Exec, streams.programEnds)
	streams.start()
	if err != nil {
		streams.finish()
		return wire.Exit{Fault: err.Error()}
	}

	spent := &usage{main: pid}
	exit := wire.Exit{Cause: g.watch(p, spent, before), Wall: time.Since(before.time)}
	if !p.Keep {
		g.killJob(spent)
	} else if exit.Cause != "" {
		killNewProcesses(spent, before.preexisting)
	}
	exit.CPU, exit.Memory = g.cpuSince(before, spent), spent.peak
	overflowed := streams.finish()
	g.seccompMonitor.reportRest()
	if err := g.forker.fault(); err != nil {
		return wire.Exit{Fault: err.Error()}
	}
	if spent.status.Signaled() {
		exit.Signal = signalName(spent.status.Signal())
	} else {
		exit.Code = spent.status.ExitStatus()
	}
	// A program can pass a limit and end before the guest looks.
	_, polled := g.meter.(*pollMeter)
	switch {
	case exit.Cause == wire.CauseKill || exit.Cause == wire.CauseLease:
	case g.meter.memoryKills(p.Memory) > before.memoryKills, polled && exit.Memory > p.Memory:
		exit.Cause = wire.CauseMemory
	case exit.Cause != "":
	case overflowed:
		exit.Cause = wire.CauseOutput
	case exit.CPU > p.CPU:
		exit.Cause = wire.CauseCPU
	}
	return exit
}

type reading struct {
	time        time.Time
	cpu         time.Duration
	memoryKills int64
	// preexisting has the processes that earlier programs left running.
	preexisting []process
}

// cpuSince is the program's CPU time. The box's total will not do if it has other processes too.
func (g *guest) cpuSince(before reading, spent *usage) time.Duration {
	if len(before.preexisting) == 0 {
		return max(spent.cpu, g.meter.cpu()-before.cpu)
	}
	return spent.cpu + cpuOf(newProcesses(before.preexisting))
}

// watch waits for the main process to end, or for a cause to stop it.
func (g *guest) watch(p *program, spent *usage, before reading) wire.Cause {
	// The job can undo its affinity, so its CPU time can grow at the pace of every core.
	untilNextCheck := func(cpuLeft time.Duration) time.Duration {
		soonest := max(cpuLeft/time.Duration(runtime.NumCPU()), 2*time.Millisecond)
		return min(g.meter.interval(), soonest, p.Wall-time.Since(before.time), g.leaseLeft(p))
	}
	timer := time.NewTimer(untilNextCheck(p.CPU))
	defer timer.Stop()
	for {
		select {
		case cause := <-p.stops:
			return cause
		case <-g.children:
			if spent.reap(unix.WNOHANG); spent.ended {
				return ""
			}
		case <-timer.C:
			spent.reap(unix.WNOHANG)
			cpuLeft := p.CPU - g.cpuSince(before, spent)
			switch {
			case spent.ended:
				return ""
			case g.leaseLeft(p) <= 0:
				return wire.CauseLease
			case g.meter.memoryKills(p.Memory) > before.memoryKills:
				return wire.CauseMemory
			case g.hasTooManyProcesses(p):
				return wire.CauseProcesses
			case time.Since(before.time) >= p.Wall:
				return wire.CauseWall
			case cpuLeft <= 0:
				return wire.CauseCPU
			}
			timer.Reset(untilNextCheck(cpuLeft))
		}
	}
}

// hasTooManyProcesses does the work of RLIMIT_NPROC, which gVisor may ignore, from the meter's last reading.
func (g *guest) hasTooManyProcesses(p *program) bool {
	polled, ok := g.meter.(*pollMeter)
	return ok && !g.account.shared && polled.threads > p.Processes
}

func signalName(signal unix.Signal) string {
	return cmp.Or(unix.SignalName(signal), "SIG"+strconv.Itoa(int(signal)))
}
