package guest

import (
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/tunnel"
)

// flushDelay lets a short program's output and its Exit share one write.
const flushDelay = 10 * time.Millisecond

var copyBuffers = sync.Pool{New: func() any { return new([wire.MaxData]byte) }}

// streams carries a program's standard input, output and error. Most programs take no input and write to one stream
// or none, so a pipe gets a goroutine only once it needs one.
type streams struct {
	program *program
	out     *tunnel.Writer
	// inSession says that the program is a session's, whose processes may outlive it.
	inSession bool
	// A descriptor is -1 once it is closed, or has become one of files.
	guestEnds, programEnds [3]int
	files                  [3]*os.File

	written  atomic.Int64
	flushing atomic.Bool
	// unsent counts the acknowledgements that wait for a flush.
	unsent   atomic.Int32
	clock    *ownClock
	finished chan struct{}
	copiers  sync.WaitGroup
}

// outputKinds has the kind of frame for each output stream, by its descriptor.
var outputKinds = [...]wire.Kind{1: wire.KindStdout, 2: wire.KindStderr}

// openStreams takes a nil poller for a program of a session.
func openStreams(p *program, user account, out *tunnel.Writer, poller *poller) (*streams, error) {
	s := &streams{program: p, out: out, inSession: poller == nil, finished: make(chan struct{}), guestEnds: [3]int{-1, -1, -1}, programEnds: [3]int{-1, -1, -1}}
	if p.Terminal.IsSet() {
		if err := s.openTerminal(user); err != nil {
			s.closeRest()
			return nil, fmt.Errorf("make a terminal: %w", err)
		}
		return s, nil
	}
	for i := range s.guestEnds {
		ends, err := user.pipe()
		if err == nil {
			if s.guestEnds[i], s.programEnds[i] = ends[0], ends[1]; i == 0 {
				s.guestEnds[i], s.programEnds[i] = ends[1], ends[0]
			}
			_, err = rawCall(unix.SYS_FCNTL, s.guestEnds[i], unix.F_SETFL, unix.O_NONBLOCK)
		}
		if err == nil && i > 0 && !s.inSession {
			err = poller.watch(s.guestEnds[i], stdoutReadable+event(i-1))
		}
		if err != nil {
			s.closeRest()
			return nil, fmt.Errorf("make a pipe: %w", err)
		}
	}
	s.preloadInput()
	return s, nil
}

// stdio returns the descriptors that become the program's 0, 1 and 2.
func (s *streams) stdio() [3]int {
	ends := s.programEnds
	if s.program.MergeStderr {
		ends[2] = ends[1]
	}
	return ends
}

// preloadInput fills the input pipe before the program starts, if all of the input has come and surely fits.
func (s *streams) preloadInput() {
	const pipeCapacity = 4096 // The least that a pipe has.
	p := s.program
	if size := p.inputSize.Load(); size < 0 || size > pipeCapacity {
		return
	}
	for data := <-p.input; len(data) > 0; data = <-p.input {
		_, _ = rawTransfer(unix.SYS_WRITE, s.guestEnds[0], data)
	}
	rawClose(s.guestEnds[0])
	s.guestEnds[0] = -1
}

// start is called once the program holds its ends of the pipes. The guest keeps its copies of the output ends, since
// their closing would wake it to no purpose.
func (s *streams) start() {
	stalled := func() { _ = s.out.Send(wire.Frame{Kind: wire.KindStdout}) }
	if s.clock = newOwnClock(s.program); s.program.OwnWall > 0 {
		s.copiers.Go(func() { s.clock.enforce(s.finished, stalled) })
	} else if s.program.Interactive {
		s.copiers.Go(func() { s.clock.reportIdle(s.finished, stalled) })
	}
	if s.guestEnds[0] < 0 {
		s.clock.inputArrived(time.Now(), true)
	} else {
		pipe, programEnd := s.file(0), s.programEnds[0]
		s.programEnds[0] = -1
		s.copiers.Go(func() {
			_ = unix.Close(programEnd)
			s.copyInput(pipe)
		})
	}
	if s.inSession {
		s.startCopying(1)
		s.startCopying(2)
	}
}

func (s *streams) file(i int) *os.File {
	s.files[i], s.guestEnds[i] = os.NewFile(uintptr(s.guestEnds[i]), "pipe"), -1
	return s.files[i]
}

// startCopying gives an output stream its goroutine, unless it has one.
func (s *streams) startCopying(i int) {
	if s.guestEnds[i] >= 0 {
		pipe := s.file(i)
		s.copiers.Go(func() { s.copyOutput(pipe, outputKinds[i]) })
	}
}

// finish forwards what is already in the pipes without waiting for them to close, and reports whether the output
// passed its limit. Outside a session, all of its processes must be dead.
func (s *streams) finish() (overflowed bool) {
	for _, pipe := range s.files {
		if pipe != nil {
			_ = pipe.SetDeadline(time.Unix(1, 0))
		}
	}
	close(s.finished)
	for i := 1; i < len(s.guestEnds); i++ {
		s.drain(s.guestEnds[i], outputKinds[i])
	}
	s.copiers.Wait()
	s.closeRest()
	return s.written.Load() > s.program.Output
}

// drain empties a pipe that never got a goroutine.
func (s *streams) drain(fd int, kind wire.Kind) {
	if fd < 0 {
		return
	}
	buffer, _ := copyBuffers.Get().(*[wire.MaxData]byte)
	defer copyBuffers.Put(buffer)
	for {
		if n, _ := rawTransfer(unix.SYS_READ, fd, buffer[:]); n == 0 || !s.forward(kind, buffer[:n]) {
			return
		}
	}
}

func (s *streams) closeRest() {
	// The guest's ends go first, so that the poller hears nothing of the others.
	for _, fd := range slices.Concat(s.guestEnds[:], s.programEnds[:]) {
		switch {
		case fd < 0:
		case s.inSession:
			go unix.Close(fd) //nolint:errcheck // A process that the program left may hold the pipe's lock.
		default:
			rawClose(fd)
		}
	}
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
	if s.program.Terminal.IsSet() {
		s.drainTerminal(pipe, buffer[:])
		return
	}
	for left := unread(pipe); left > 0; {
		n, err := pipe.Read(buffer[:min(left, len(buffer))])
		if err != nil || !s.forward(kind, buffer[:n]) {
			return
		}
		left -= n
	}
}

// release closes an output pipe. Processes that the program left may go on writing to it, and that is discarded.
func (s *streams) release(pipe *os.File) {
	if !s.inSession || s.program.Terminal.IsSet() {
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
		if s.out.Queue(wire.Frame{Kind: kind, Payload: data}); (s.program.Interactive || s.program.Terminal.IsSet()) && kind == wire.KindStdout {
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
