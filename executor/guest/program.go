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

// longestNap bounds how late the guest notices a memory kill.
const longestNap = 100 * time.Millisecond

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

func (p *program) offerInput(data []byte) error {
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
	return time.Duration(p.lease.Load()) - time.Since(g.born)
}

// run returns once the program and all that it started are dead, and their output is queued.
func (g *guest) run(p *program) wire.Exit {
	if err := cmp.Or(g.scratch.fault, g.scratch.makeDir(p.Dir)); errors.Is(err, unix.ENOSPC) {
		return wire.Exit{Cause: wire.CauseDisk}
	} else if err != nil {
		return wire.Exit{Fault: err.Error()}
	}
	if g.leaseLeft(p) <= 0 {
		return wire.Exit{Cause: wire.CauseLease}
	}
	streams, err := openStreams(p, g.account, g.out)
	if err != nil {
		return wire.Exit{Fault: err.Error()}
	}
	before := reading{time.Now(), g.meter.cpu(), g.meter.memoryKills()}
	pid, err := g.spawn(p.Exec, streams.far)
	streams.start()
	if err != nil {
		streams.finish()
		return wire.Exit{Fault: err.Error()}
	}

	spent := &usage{main: pid}
	exit := wire.Exit{Cause: g.watch(p, spent, before), Wall: time.Since(before.time)}
	killAll(spent)
	exit.CPU, exit.Memory = max(spent.cpu, g.meter.cpu()-before.cpu), spent.peak
	overflowed := streams.finish()
	if err := g.forker.fault(); err != nil {
		return wire.Exit{Fault: err.Error()}
	}
	if spent.status.Signaled() {
		exit.Signal = signalName(spent.status.Signal())
	} else {
		exit.Code = spent.status.ExitStatus()
	}
	// A program can pass a limit and end before the guest looks.
	switch {
	case exit.Cause == wire.CauseKill || exit.Cause == wire.CauseLease:
	case g.meter.memoryKills() > before.memoryKills:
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
}

// watch waits for the main process to end, or for a cause to stop it.
func (g *guest) watch(p *program, spent *usage, before reading) wire.Cause {
	// The job can undo its affinity, so its CPU time can grow at the pace of every core.
	nap := func(cpuLeft time.Duration) time.Duration {
		soonest := max(cpuLeft/time.Duration(runtime.NumCPU()), 2*time.Millisecond)
		return min(longestNap, soonest, p.Wall-time.Since(before.time), g.leaseLeft(p))
	}
	timer := time.NewTimer(nap(p.CPU))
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
			cpuLeft := p.CPU - (g.meter.cpu() - before.cpu)
			switch {
			case spent.ended:
				return ""
			case g.leaseLeft(p) <= 0:
				return wire.CauseLease
			case g.meter.memoryKills() > before.memoryKills:
				return wire.CauseMemory
			case time.Since(before.time) >= p.Wall:
				return wire.CauseWall
			case cpuLeft <= 0:
				return wire.CauseCPU
			}
			timer.Reset(nap(cpuLeft))
		}
	}
}

func signalName(signal unix.Signal) string {
	return cmp.Or(unix.SignalName(signal), "SIG"+strconv.Itoa(int(signal)))
}
