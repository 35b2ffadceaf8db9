package guest

import (
	"os"
	"os/signal"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Through os/signal, each program's end would wake three threads. So a program's main process is watched through a
// pidfd, and SIGCHLD gets its default action, under which the kernel drops it unless the child's parent thread
// blocks it. Only the first thread does. That one starts no program, and is the one that orphans are given to.

// childWatcher signals childEnded when a process of the box may be ready to be reaped.
type childWatcher struct {
	poller *poller
	// signals is nil where the kernel has pidfds.
	signals chan os.Signal
}

// newChildWatcher must be called on the first thread, after any call of signal.Notify.
func newChildWatcher(p *poller) *childWatcher {
	w := &childWatcher{poller: p}
	if !hasPidfds(p) || !reserveChildSignal() {
		w.signals = make(chan os.Signal, 1)
		signal.Notify(w.signals, unix.SIGCHLD)
	}
	return w
}

func hasPidfds(p *poller) bool {
	own, err := unix.PidfdOpen(os.Getpid(), 0)
	if err != nil {
		return false
	}
	defer unix.Close(own)
	return p.watch(own, childEnded) == nil
}

func childSignalSet() *unix.Sigset_t {
	var set unix.Sigset_t
	set.Val[0] = 1 << (unix.SIGCHLD - 1)
	return &set
}

func reserveChildSignal() bool {
	var defaultAction [4]uint64 // struct sigaction
	if unix.PthreadSigmask(unix.SIG_BLOCK, childSignalSet(), nil) != nil {
		return false
	}
	_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGCHLD), uintptr(unsafe.Pointer(&defaultAction)), 0, sigsetSize, 0, 0)
	return errno == 0
}

// run takes the first thread for good.
func (w *childWatcher) run() {
	for set := childSignalSet(); ; w.poller.signal(childEnded) {
		if w.signals != nil {
			<-w.signals
		} else {
			_, _, _ = unix.Syscall6(unix.SYS_RT_SIGTIMEDWAIT, uintptr(unsafe.Pointer(set)), 0, 0, sigsetSize, 0, 0)
		}
	}
}

// watch covers a child that the guest has just started, until stop is called.
func (w *childWatcher) watch(pid int) (stop func(), err error) {
	if w.signals != nil {
		return func() {}, nil
	}
	pidfd, err := rawCall(unix.SYS_PIDFD_OPEN, pid, 0, 0)
	if err != nil {
		return nil, err
	}
	if err := w.poller.watch(pidfd, childEnded); err != nil {
		rawClose(pidfd)
		return nil, err
	}
	return func() { rawClose(pidfd) }, nil
}
