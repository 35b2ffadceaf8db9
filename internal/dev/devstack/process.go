package devstack

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

const startTimeout = 90 * time.Second

// Process is a server that this process owns. It is told to stop if this process dies.
type Process struct {
	name, log string
	command   *exec.Cmd
	quit      syscall.Signal
	exited    chan struct{}
}

// launch starts a server and waits until probe succeeds. quit is the signal that stops it cleanly.
func launch(ctx context.Context, name, log string, command *exec.Cmd, quit syscall.Signal, probe func(context.Context) error) (*Process, error) {
	output, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	command.Stdout, command.Stderr = output, output
	if command.SysProcAttr == nil {
		command.SysProcAttr = new(syscall.SysProcAttr)
	}
	// In a group of its own, Ctrl-C does not reach it before the worker has drained.
	command.SysProcAttr.Setpgid, command.SysProcAttr.Pdeathsig = true, quit

	p := &Process{name: name, log: log, command: command, quit: quit, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		defer close(p.exited)
		runtime.LockOSThread() // Pdeathsig fires when the thread that forked ends.
		err := command.Start()
		if started <- err; err == nil {
			_ = command.Wait()
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := probe(ctx)
		if err == nil {
			return p, nil
		}
		select {
		case <-p.exited:
			return nil, p.Failure()
		case <-ctx.Done():
			p.Stop()
			return nil, fmt.Errorf("%s did not become ready (see %s): %w", name, log, err)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Exited is closed once the server has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Failure describes an unexpected exit, with the end of the server's log.
func (p *Process) Failure() error {
	text, _ := os.ReadFile(p.log)
	return fmt.Errorf("%s stopped; %s ends:\n%s", p.name, p.log, text[max(len(text)-1000, 0):])
}

// Pid is the server's process id.
func (p *Process) Pid() int { return p.command.Process.Pid }

// Stop returns once the server has shut down cleanly.
func (p *Process) Stop() { p.StopWith(p.quit) }

// StopWith sends a signal and waits for the server's end.
func (p *Process) StopWith(signal syscall.Signal) {
	_ = p.command.Process.Signal(signal)
	<-p.exited
}

// FreePort returns preferred if it is free on loopback, and otherwise any port that is.
func FreePort(preferred int) (int, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", Loopback(preferred))
	if err != nil && preferred != 0 {
		return FreePort(0)
	} else if err != nil {
		return 0, err
	}
	address, ok := listener.Addr().(*net.TCPAddr)
	if !ok {
		return 0, errors.New("a TCP listener has no TCP address")
	}
	return address.Port, listener.Close()
}

// Loopback is the address of a port on this host alone.
func Loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
