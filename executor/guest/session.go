package guest

import (
	"cmp"
	"path"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/tunnel"
)

// session carries out the commands of one job in a workspace, beside those of others.
type session struct {
	*guest
	in  *tunnel.Reader
	out *tunnel.Writer
	// fault is the first failure to put a file, which the next program reports instead of starting.
	fault error
	// private is the job's private folder, if it has one, and ours has the names that were put there.
	private string
	ours    map[string]bool

	current *program
	running sync.WaitGroup
	// leftProcesses says that a program has left some, which may still need the private folder.
	leftProcesses bool
}

// serveSession returns when the worker closes the stream, and the program that was running is dead.
func (g *guest) serveSession(stream *tunnel.Stream) {
	s := &session{
		guest: g, in: tunnel.NewReader(stream, wire.MaxCommand), out: tunnel.NewWriter(stream),
		ours: map[string]bool{}, current: newProgram(wire.Exec{}),
	}
	for {
		if frame, err := s.in.Next(); err != nil || s.handle(frame) != nil {
			break
		}
	}
	s.current.stop(wire.CauseKill)
	_ = stream.Close()
	if s.running.Wait(); s.private != "" && !s.leftProcesses {
		at := g.files.At(s.private)
		_ = at.RemoveAll(at.Path)
	}
}

func (s *session) handle(frame wire.Frame) error {
	switch frame.Kind {
	case wire.KindPut:
		file, err := wire.Decode[wire.File](frame)
		if err != nil {
			return err
		} else if parts := strings.Split(file.Path, "/"); path.IsAbs(file.Path) {
			s.ours[parts[3]] = true // After "", "tmp" and the private folder.
		}
		fault, err := s.scratch.put(file, s.in.Next)
		s.fault = cmp.Or(s.fault, fault)
		return err
	case wire.KindExec:
		request, err := wire.Decode[wire.Exec](frame)
		if err != nil {
			return err
		}
		s.running.Wait()
		p, fault := newProgram(request), s.fault
		s.current, s.private, s.fault = p, request.Private, nil
		s.running.Go(func() { _ = s.out.Send(wire.Encode(wire.KindExit, s.run(p, fault))) })
		return nil
	case wire.KindGet:
		request, err := wire.Decode[wire.Get](frame)
		if err != nil {
			return err
		}
		s.scratch.get(request, s.out)
		return s.out.Send(wire.DoneFrame(nil))
	case wire.KindNetwork:
		request, err := wire.Decode[wire.Network](frame)
		if err == nil {
			s.egress.open(request)
		}
		return err
	default:
		return s.current.steer(frame)
	}
}

// run returns once the program has ended and its output is queued.
func (s *session) run(p *program, fault error) wire.Exit {
	if fault == nil && p.Private != "" {
		fault = s.files.Mirror(p.Private)
	}
	if exit, refused := s.refusal(p, fault); refused {
		return exit
	}
	streams, err := openStreams(p, s.account, s.out, nil)
	if err != nil {
		return wire.Exit{Fault: err.Error()}
	}
	tree, err := s.trees.start(p.Exec, streams.stdio())
	if err == nil {
		_ = s.out.Send(wire.Encode(wire.KindStarted, wire.Started{PID: tree.main})) // A failure ends the session.
	}
	if streams.start(); err != nil {
		streams.finish()
		return wire.Exit{Fault: err.Error()}
	}
	exit := wire.Exit{Cause: s.watch(p, tree, streams), Wall: time.Since(tree.before.time)}
	if exit.Cause != "" || p.Alone {
		tree.kill()
	}
	exit.CPU = tree.cpu()
	spent, alone := tree.finish()
	overflowed := streams.finish()
	s.seccompMonitor.reportRest()
	if p.Private != "" {
		s.leftProcesses = s.leftProcesses || len(tree.members()) > 0
		if err := s.files.CopyBack(p.Private, s.ours); err != nil {
			return filesExit(err)
		}
	}
	// With other processes in the box, the one that was killed for memory may not have been this program's.
	outOfMemory := s.meter.memoryKills(0) > tree.before.memoryKills && (alone || spent.status != 0)
	return s.conclude(p, exit, &spent, outOfMemory, overflowed)
}

// watch waits for the main process to end, or for a cause to stop it.
func (s *session) watch(p *program, tree *sessionTree, streams *streams) wire.Cause {
	const longest = 100 * time.Millisecond
	// Counting a program's CPU time among other processes is slow, so it is done only when the limit may have been reached.
	cpuDue := time.Now().Add(cpuCheckDelay(p.CPU))
	for {
		select {
		case cause := <-p.stops:
			return cause
		case <-tree.ended:
			return ""
		case signal := <-p.signals:
			_ = unix.Kill(-tree.main, signal)
		case window := <-p.windows:
			streams.resize(window)
		case <-time.After(min(longest, time.Until(cpuDue), p.Wall-time.Since(tree.before.time), s.leaseLeft(p))):
		}
		switch {
		case s.leaseLeft(p) <= 0:
			return wire.CauseLease
		case tree.isAlone() && s.meter.memoryKills(0) > tree.before.memoryKills:
			return wire.CauseMemory
		case s.hasTooManyProcesses(p.Processes):
			return wire.CauseProcesses
		case time.Since(tree.before.time) >= p.Wall:
			return wire.CauseWall
		case time.Now().After(cpuDue):
			left := p.CPU - tree.cpu()
			if cpuDue = time.Now().Add(cpuCheckDelay(left)); left <= 0 {
				return wire.CauseCPU
			}
		}
	}
}
