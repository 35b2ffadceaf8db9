package guest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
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
	// signals and windows are for a program of a session.
	signals chan unix.Signal
	windows chan wire.Window
	lease   atomic.Int64
	// received counts the input so far. inputSize is -1 until the input has ended.
	received  int64
	inputSize atomic.Int64
}

func newProgram(request wire.Exec) *program {
	p := &program{Exec: request, input: make(chan []byte, wire.StdinWindow+1), stops: make(chan wire.Cause, 1)}
	p.signals, p.windows = make(chan unix.Signal, 16), make(chan wire.Window, 1)
	p.lease.Store(int64(request.Lease.Until))
	p.inputSize.Store(-1)
	return p
}

// steer takes one of the frames that act at once. It never waits.
func (p *program) steer(frame wire.Frame) error {
	switch frame.Kind {
	case wire.KindStdin:
		return p.queueInput(frame.Payload)
	case wire.KindKill:
		p.stop(wire.CauseKill)
	case wire.KindExtend:
		lease, err := wire.Decode[wire.Lease](frame)
		p.lease.Store(int64(lease.Until))
		return err
	case wire.KindSignal:
		select {
		case p.signals <- unix.SignalNum(string(frame.Payload)):
		default: // The program has ended.
		}
	case wire.KindResize:
		window, err := wire.Decode[wire.Window](frame)
		select {
		case <-p.windows: // Only the last size counts.
		default:
		}
		p.windows <- window
		return err
	default:
		return fmt.Errorf("unknown frame of kind %d", frame.Kind)
	}
	return nil
}

func (p *program) queueInput(data []byte) error {
	select {
	case p.input <- bytes.Clone(data):
		if p.received += int64(len(data)); len(data) == 0 {
			p.inputSize.Store(p.received)
		}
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

// refusal returns the Exit of a program that must not start. fault is the failure to put its files, if there was one.
func (g *guest) refusal(p *program, fault error) (exit wire.Exit, refused bool) {
	if _, _, err := g.account.identity(p.User); err != nil {
		return wire.Exit{Cause: wire.CauseUser, Fault: err.Error()}, true
	} else if !path.IsAbs(p.Dir) {
		fault = cmp.Or(fault, g.files.MakeFolder(g.files.At(cmp.Or(p.Dir, "."))))
	} else if info, err := os.Stat(p.Dir); err != nil || !info.IsDir() {
		return wire.Exit{Cause: wire.CauseWorkdir, Fault: p.Dir}, true
	}
	if fault != nil {
		return filesExit(fault), true
	} else if g.leaseLeft(p) <= 0 {
		return wire.Exit{Cause: wire.CauseLease}, true
	} else if err := g.egress.failure(); err != nil {
		return wire.Exit{Fault: err.Error()}, true
	}
	return exit, false
}

func filesExit(err error) wire.Exit {
	if errors.Is(err, unix.ENOSPC) {
		return wire.Exit{Cause: wire.CauseDisk}
	}
	return wire.Exit{Cause: wire.CauseFiles, Fault: err.Error()}
}

// run returns once the program has ended, every process that it started is dead, and its output is queued.
func (g *guest) run(p *program) wire.Exit {
	exit, refused := g.refusal(p, g.scratch.fault)
	if g.scratch.fault = nil; refused {
		return exit
	}
	g.ensureResident(p.Resident)
	streams, err := openStreams(p, g.account, g.out, g.poller)
	if err != nil {
		return wire.Exit{Fault: err.Error()}
	}
	before := reading{cpu: g.meter.cpu(), memoryKills: g.meter.memoryKills(0), time: time.Now()}
	spent := new(usage)
	started, err := g.start(p.Exec, streams.stdio(), spent)
	streams.start()
	if err != nil {
		streams.finish()
		return wire.Exit{Fault: err.Error()}
	}

	exit = wire.Exit{Cause: g.watch(p, started, streams, spent, before), Wall: time.Since(before.time)}
	fault := started.end()
	exit.CPU = g.cpuSince(before, spent)
	overflowed := streams.finish()
	g.seccompMonitor.reportRest()
	outOfMemory := g.meter.memoryKills(p.Memory) > before.memoryKills
	if fault != nil && !outOfMemory {
		return wire.Exit{Fault: fault.Error()}
	}
	return g.conclude(p, exit, spent, outOfMemory, overflowed)
}

// conclude adds to an Exit how the main process ended, and any limit that it passed.
func (g *guest) conclude(p *program, exit wire.Exit, spent *usage, outOfMemory, overflowed bool) wire.Exit {
	exit.Memory = spent.peak
	if spent.status.Signaled() {
		exit.Signal = signalName(spent.status.Signal())
	} else {
		exit.Code = spent.status.ExitStatus()
	}
	// A program can pass a limit and end before the guest looks.
	_, polled := g.meter.(*pollMeter)
	switch {
	case exit.Cause == wire.CauseKill || exit.Cause == wire.CauseLease:
	case outOfMemory, polled && exit.Memory > p.Memory:
		exit.Cause = wire.CauseMemory
	case exit.Cause != "":
	case overflowed:
		exit.Cause = wire.CauseOutput
	case exit.CPU > p.CPU:
		exit.Cause = wire.CauseCPU
	}
	return exit
}

// processTree is the processes of one program. It adds those that end to the program's usage.
type processTree interface {
	// collect does not wait.
	collect()
	// end kills what must not outlive the program. It returns an error if the program was not run as asked.
	end() error
}

// start forks the resident if there is one that can take the request, and otherwise the guest.
func (g *guest) start(request wire.Exec, stdio [3]int, spent *usage) (processTree, error) {
	if g.resident != nil {
		if forked, err := g.forkResident(request, stdio, spent); !errors.Is(err, errTooLong) {
			return forked, err
		}
		g.stopResident(new(usage))
	}
	return g.spawn(request, stdio, spent)
}

type reading struct {
	time        time.Time
	cpu         time.Duration
	memoryKills int64
}

func (g *guest) cpuSince(before reading, spent *usage) time.Duration {
	return max(spent.cpu, g.meter.cpu()-before.cpu)
}

// cpuCheckDelay is the soonest that some CPU time can be used up. A job can undo its affinity, and use every core.
func cpuCheckDelay(left time.Duration) time.Duration {
	return max(left/time.Duration(runtime.NumCPU()), 2*time.Millisecond)
}

// watch waits for the main process to end, or for a cause to stop it.
func (g *guest) watch(p *program, started processTree, streams *streams, spent *usage, before reading) wire.Cause {
	untilNextCheck := func(cpuLeft time.Duration) time.Duration {
		return min(g.meter.interval(), cpuCheckDelay(cpuLeft), p.Wall-time.Since(before.time), g.leaseLeft(p))
	}
	timer := time.NewTimer(untilNextCheck(p.CPU))
	defer timer.Stop()
	for {
		select {
		case cause := <-p.stops:
			return cause
		case <-g.poller.ready[stdoutReadable]:
			streams.startCopying(1)
		case <-g.poller.ready[stderrReadable]:
			streams.startCopying(2)
		case <-g.poller.ready[childEnded]:
			if started.collect(); spent.ended {
				return ""
			}
		case <-timer.C:
			started.collect()
			cpuLeft := p.CPU - g.cpuSince(before, spent)
			switch {
			case spent.ended:
				return ""
			case g.leaseLeft(p) <= 0:
				return wire.CauseLease
			case g.meter.memoryKills(p.Memory) > before.memoryKills:
				return wire.CauseMemory
			case g.hasTooManyProcesses(p.Processes):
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
func (g *guest) hasTooManyProcesses(limit int) bool {
	polled, ok := g.meter.(*pollMeter)
	return ok && !g.account.shared && polled.threads.Load() > int64(limit)
}

func signalName(signal unix.Signal) string {
	return cmp.Or(unix.SignalName(signal), "SIG"+strconv.Itoa(int(signal)))
}
