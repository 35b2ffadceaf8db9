package guest

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

// flushDelay lets a short program's output and its Exit share one write.
const flushDelay = 10 * time.Millisecond

var copyBuffers = sync.Pool{New: func() any { return new([wire.MaxData]byte) }}

// streams carries a program's standard input, output and error.
type streams struct {
	program     *program
	out         *wire.Writer
	guestEnds   [3]*os.File
	programEnds [3]int

	written  atomic.Int64
	flushing atomic.Bool
	// unsent counts the acknowledgements that wait for a flush.
	unsent   atomic.Int32
	clock    *ownClock
	finished chan struct{}
	copiers  sync.WaitGroup
}

func openStreams(p *program, user account, out *wire.Writer) (*streams, error) {
	s := &streams{program: p, out: out, finished: make(chan struct{})}
	for i := range s.guestEnds {
		ends, err := user.pipe()
		if err != nil {
			return nil, fmt.Errorf("make a pipe: %w", err)
		}
		ours, theirs := ends[0], ends[1]
		if i == 0 {
			ours, theirs = theirs, ours
		}
		if err := unix.SetNonblock(ours, true); err != nil {
			return nil, fmt.Errorf("prepare a pipe: %w", err)
		}
		s.guestEnds[i], s.programEnds[i] = os.NewFile(uintptr(ours), "pipe"), theirs
	}
	return s, nil
}

// start is called once the program holds its ends of the pipes.
func (s *streams) start() {
	for _, fd := range s.programEnds {
		_ = unix.Close(fd)
	}
	stalled := func() { _ = s.out.Send(wire.Frame{Kind: wire.KindStdout}) }
	if s.clock = newOwnClock(s.program); s.program.OwnWall > 0 {
		s.copiers.Go(func() { s.clock.enforce(s.finished, stalled) })
	} else if s.program.Interactive {
		s.copiers.Go(func() { s.clock.reportIdle(s.finished, stalled) })
	}
	s.copiers.Go(func() { s.copyInput(s.guestEnds[0]) })
	s.copiers.Go(func() { s.copyOutput(s.guestEnds[1], wire.KindStdout) })
	s.copiers.Go(func() { s.copyOutput(s.guestEnds[2], wire.KindStderr) })
}

// finish forwards what is already in the pipes without waiting for them to close, and reports
// whether the output passed its limit.
func (s *streams) finish() (overflowed bool) {
	for _, pipe := range s.guestEnds {
		_ = pipe.SetDeadline(time.Unix(1, 0))
	}
	close(s.finished)
	s.copiers.Wait()
	return s.written.Load() > s.program.Output
}

func (s *streams) copyInput(pipe *os.File) {
	defer pipe.Close()
	for {
		waiting := time.Now()
		select {
		case <-s.finished:
			return
		case data := <-s.program.input:
			if s.clock.inputArrived(waiting, len(data) == 0); len(data) == 0 {
				return
			}
			if _, err := pipe.Write(data); err != nil {
				return // The program does not want the rest.
			}
			s.out.Queue(wire.Frame{Kind: wire.KindStdinAck})
			if len(data) == wire.MaxData || s.unsent.Add(1) > wire.StdinWindow/2 {
				s.flush()
			} else {
				s.flushSoon()
			}
		}
	}
}

func (s *streams) copyOutput(pipe *os.File, kind wire.Kind) {
	defer s.release(pipe)
	buffer, _ := copyBuffers.Get().(*[wire.MaxData]byte)
	defer copyBuffers.Put(buffer)
	for {
		if n, err := pipe.Read(buffer[:]); err != nil || !s.forward(kind, buffer[:n]) {
			break
		}
	}
	<-s.finished // Closing the pipe sooner would kill the program with SIGPIPE.
	_ = pipe.SetDeadline(time.Time{})
	for left := unread(pipe); left > 0; {
		n, err := pipe.Read(buffer[:min(left, len(buffer))])
		if err != nil || !s.forward(kind, buffer[:n]) {
			return
		}
		left -= n
	}
}

// release closes an output pipe. Processes that are kept may go on writing to it, and that is discarded.
func (s *streams) release(pipe *os.File) {
	if !s.program.Keep {
		_ = pipe.Close()
		return
	}
	go func() {
		defer pipe.Close()
		_, _ = io.Copy(io.Discard, pipe)
	}()
}

func unread(pipe *os.File) (n int) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			count, _ := unix.IoctlGetUint32(int(fd), unix.TIOCINQ)
			n = int(count)
		})
	}
	return n
}

// forward sends as much as the output limit allows, and reports whether that was all.
func (s *streams) forward(kind wire.Kind, data []byte) bool {
	excess := s.written.Add(int64(len(data))) - s.program.Output
	if excess > 0 {
		s.program.stop(wire.CauseOutput)
		data = data[:max(int64(len(data))-excess, 0)]
	}
	if len(data) > 0 {
		defer s.clock.outputSent(time.Now())
		if s.out.Queue(wire.Frame{Kind: kind, Payload: data}); s.program.Interactive && kind == wire.KindStdout {
			s.flush()
		} else {
			s.flushSoon()
		}
	}
	return excess <= 0
}

func (s *streams) flush() {
	s.unsent.Store(0)
	_ = s.out.Flush()
}

func (s *streams) flushSoon() {
	if s.flushing.CompareAndSwap(false, true) {
		time.AfterFunc(flushDelay, func() {
			s.flushing.Store(false)
			select {
			case <-s.finished:
			default:
				s.flush()
			}
		})
	}
}
