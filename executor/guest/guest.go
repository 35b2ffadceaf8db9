// Package guest is the program that stays resident in a box: it starts each job, holds it to its
// limits, and cleans up after it.
package guest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/boxfs"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/tunnel"
)

type guest struct {
	readyAt  time.Time
	out      *tunnel.Writer
	commands chan func()
	poller   *poller
	children *childWatcher
	// found has the path of each program that was looked for.
	found map[string]string

	account        account
	meter          meter
	files          *boxfs.FS
	scratch        *scratch
	trees          *sessionTrees
	tunnel         *tunnel.Tunnel
	seccompMonitor *seccompMonitor
	forker         *forker
	egress         *egress
	// resident is nil unless one is running. One that did not start is not tried again.
	resident       *resident
	residentFailed bool
}

// Serve speaks to a worker on the Unix socket that the process's argument names, or with none, on standard input and
// output. It returns only if it cannot begin, and ends the process when its input ends. It must be called from the
// main goroutine, on the first thread, to which an init function can lock that.
func Serve() error { return serve(strings.Join(os.Args[1:], ""), root{}) }

// root describes the box's root file system. The zero value is read-only.
type root struct {
	writable bool
	// changes is the upper layer of a writable root, if that can be read.
	changes *os.Root
	// confine, if set, is called once the system call filter is in place.
	confine func() error
}

func serve(socket string, root root) error {
	// The guest kills every process that it can see, which is safe only in a namespace of its own.
	if os.Getpid() != 1 {
		return errors.New("must be process 1 of a box; workers start it by themselves")
	}
	if runtime.LockOSThread(); unix.Gettid() != 1 {
		return errors.New("must be started on the process's first thread")
	}
	// The guest shares the job's limits.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(25)

	poller, err := startPoller()
	if err != nil {
		return fmt.Errorf("make an epoll descriptor: %w", err)
	}
	stream, err := openWorkerStream(poller, socket)
	if err != nil {
		return fmt.Errorf("open the worker's stream: %w", err)
	}
	g := &guest{out: tunnel.NewWriter(stream), commands: make(chan func(), 4), found: map[string]string{}, poller: poller}
	g.tunnel, g.trees = tunnel.New(g.out, tunnel.Server, g.serveStream), &sessionTrees{guest: g, running: map[int]*sessionTree{}}
	g.egress = newEgress(g.tunnel)

	hello := wire.Hello{Version: wire.Version, Cores: allowedCores()}
	if err := g.prepare(root); err != nil {
		hello.Fault = err.Error()
	}
	g.children, g.readyAt = newChildWatcher(poller), time.Now()
	if err := g.out.Send(wire.Encode(wire.KindHello, hello)); err != nil {
		return fmt.Errorf("greet: %w", err)
	}

	go g.work()
	go func() {
		err := g.listen(tunnel.NewReader(stream, wire.MaxCommand))
		if errors.Is(err, io.EOF) {
			os.Exit(0)
		}
		fmt.Fprintln(os.Stderr, "guest:", err)
		os.Exit(1)
	}()
	g.children.run()
	return nil
}

func (g *guest) prepare(root root) (err error) {
	if procErr != nil {
		return procErr
	} else if err := checkDisk(wire.Sandbox); err != nil {
		return err
	}
	self, err := proc.Self()
	if err != nil {
		return err
	}
	// Whatever started the guest may have left descriptors open, and no job may inherit them.
	inherited, err := self.FileDescriptors()
	if err != nil {
		return err
	}
	for _, fd := range inherited {
		if fd > 2 {
			unix.CloseOnExec(int(fd))
		}
	}
	if g.account, err = openAccount(root.writable); err != nil {
		return err
	}
	g.meter = openMeter()
	if g.seccompMonitor, err = startSeccompMonitor(g.out, g.account); err != nil {
		return err
	}
	if root.confine != nil {
		if err := root.confine(); err != nil {
			return err
		}
	}
	if g.forker, err = newForker(); err != nil {
		return err
	}
	if g.files, err = boxfs.Open(wire.Sandbox, wire.Temporary, g.account.id, g.account.aliases...); err != nil {
		return err
	}
	g.files.Changes = root.changes
	g.scratch, err = openScratch(g.account, g.files)
	return err
}

// listen never waits for a program, so that the guest notices at once when its worker is gone.
func (g *guest) listen(in *tunnel.Reader) error {
	current := newProgram(wire.Exec{})
	for {
		frame, err := g.next(in)
		if err != nil {
			return err
		}
		switch frame.Kind {
		case wire.KindPut:
			err = g.put(frame, in)
		case wire.KindExec:
			var request wire.Exec
			if request, err = wire.Decode[wire.Exec](frame); err == nil {
				next := newProgram(request)
				current = next
				g.commands <- func() { g.out.Queue(wire.Encode(wire.KindExit, g.run(next))) }
			}
		case wire.KindGet:
			var request wire.Get
			if request, err = wire.Decode[wire.Get](frame); err == nil {
				g.commands <- func() {
					g.scratch.get(request, g.out)
					g.out.Queue(wire.DoneFrame(nil))
				}
			}
		case wire.KindReset:
			g.commands <- func() {
				if g.resident == nil { // With a resident, each program's processes were killed at its end.
					killAll(new(usage))
				}
				g.egress.close()
				g.out.Queue(wire.DoneFrame(g.scratch.reset()))
			}
		case wire.KindNetwork:
			var request wire.Network
			if request, err = wire.Decode[wire.Network](frame); err == nil {
				g.commands <- func() { g.egress.open(request) }
			}
		default:
			err = current.steer(frame)
		}
		if err != nil {
			return err
		}
	}
}

// next returns the next frame that is not the tunnel's. Those can come between any two others.
func (g *guest) next(in *tunnel.Reader) (wire.Frame, error) {
	for {
		frame, err := in.Next()
		if err != nil || !frame.Kind.Tunnelled() {
			return frame, err
		}
		if err := g.tunnel.Receive(frame); err != nil {
			return frame, err
		}
	}
}

// work carries out commands in order. Outside a workspace, it alone starts, reaps and kills processes.
func (g *guest) work() {
	for {
		select {
		case <-g.poller.ready[childEnded]:
			g.trees.reap()
		case command := <-g.commands:
			if command(); len(g.commands) == 0 {
				_ = g.out.Flush() // A broken stream also ends listen.
			}
		}
	}
}

// put waits for the commands before it, and then has the file's content read straight from the stream.
func (g *guest) put(frame wire.Frame, in *tunnel.Reader) error {
	file, err := wire.Decode[wire.File](frame)
	if err != nil {
		return err
	}
	finished := make(chan error)
	g.commands <- func() {
		fault, err := g.scratch.put(file, func() (wire.Frame, error) { return g.next(in) })
		g.scratch.fault = cmp.Or(g.scratch.fault, fault)
		finished <- err
	}
	return <-finished
}

func allowedCores() []int {
	var set unix.CPUSet
	if unix.SchedGetaffinity(0, &set) != nil {
		return nil
	}
	var cores []int
	for core := 0; len(cores) < set.Count(); core++ {
		if set.IsSet(core) {
			cores = append(cores, core)
		}
	}
	return cores
}
