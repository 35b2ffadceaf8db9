package guest

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// event names something that the guest waits for.
type event int32

const (
	workerReadable event = iota
	workerWritable
	childEnded
	stdoutReadable
	stderrReadable
	eventCount
)

// poller waits for descriptors that are not files of the Go runtime's, which would be slower to make and to close,
// and would wake the guest for events that it has no use for.
type poller struct {
	epoll int
	// ready gets a value when the event's descriptor is ready. It may hold one from an earlier descriptor.
	ready [eventCount]chan struct{}
}

func startPoller() (*poller, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(epoll, true); err != nil {
		return nil, err
	}
	file, err := os.NewFile(uintptr(epoll), "epoll").SyscallConn()
	if err != nil {
		return nil, err
	}
	p := &poller{epoll: epoll}
	for i := range p.ready {
		p.ready[i] = make(chan struct{}, 1)
	}
	go func() {
		var events [2 * eventCount]unix.EpollEvent
		panic(file.Read(func(uintptr) (done bool) { // It returns only if the runtime cannot poll, and no job can run then.
			for more := true; more; {
				batch := rawEvents(epoll, events[:])
				for _, e := range batch {
					p.signal(event(e.Fd))
				}
				more = len(batch) == len(events)
			}
			return false
		}))
	}()
	return p, nil
}

func (p *poller) signal(e event) {
	select {
	case p.ready[e] <- struct{}{}:
	default:
	}
}

// watch signals the event once, when the descriptor is ready.
func (p *poller) watch(fd int, e event) error {
	wanted := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT, Fd: int32(e)}
	if e == workerWritable {
		wanted.Events = unix.EPOLLOUT | unix.EPOLLONESHOT
	}
	err := unix.EpollCtl(p.epoll, unix.EPOLL_CTL_MOD, fd, &wanted)
	if errors.Is(err, unix.ENOENT) {
		err = unix.EpollCtl(p.epoll, unix.EPOLL_CTL_ADD, fd, &wanted)
	}
	return err
}

// transfer reads or writes a non-blocking descriptor, and waits until it can.
func (p *poller) transfer(trap uintptr, fd int, buffer []byte, e event) (int, error) {
	for {
		n, err := rawTransfer(trap, fd, buffer)
		if errors.Is(err, unix.EAGAIN) {
			if err = p.watch(fd, e); err == nil {
				<-p.ready[e]
				continue
			}
		}
		if !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}

// workerStream is the guest's end of its connection. One goroutine may read while another writes.
type workerStream struct {
	poller  *poller
	in, out int
}

// openWorkerStream connects to a socket, or if there is none, uses standard input and output.
func openWorkerStream(p *poller, socket string) (s workerStream, err error) {
	s = workerStream{p, 0, 1}
	if socket != "" {
		if s.in, err = unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0); err != nil {
			return s, err
		}
		if err = unix.Connect(s.in, &unix.SockaddrUnix{Name: socket}); err != nil {
			return s, err
		}
		if s.out, err = unix.FcntlInt(uintptr(s.in), unix.F_DUPFD_CLOEXEC, 0); err != nil {
			return s, err
		}
	}
	return s, errors.Join(unix.SetNonblock(s.in, true), unix.SetNonblock(s.out, true))
}

func (s workerStream) Read(p []byte) (int, error) {
	n, err := s.poller.transfer(unix.SYS_READ, s.in, p, workerReadable)
	if n == 0 && err == nil && len(p) > 0 {
		err = io.EOF
	}
	return n, err
}

func (s workerStream) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = s.poller.transfer(unix.SYS_WRITE, s.out, p[written:], workerWritable)
		written += n
	}
	return written, err
}
