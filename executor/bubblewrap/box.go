package bubblewrap

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/userid"
)

// Start implements executor.Backend.
func (b *Backend) Start(ctx context.Context, spec executor.BoxSpec) (_ executor.Box, err error) {
	var sandbox *disk
	if spec.ImageUser != "" {
		return nil, errors.New("bubblewrap cannot give a box a writable root")
	} else if spec.OnDisk {
		if sandbox, err = b.attachDisk(ctx, spec); err != nil {
			return nil, fmt.Errorf("%w: %w", executor.ErrNoDisk, err)
		}
		defer sandbox.device.Close()
	}
	var v invocation
	defer v.close()
	if err := b.describe(&v, spec, sandbox); err != nil {
		return nil, err
	}
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	_ = syscall.SetNonblock(ends[0], true) // So that Close interrupts Read. The guest sets its own end's mode.
	theirs := os.NewFile(uintptr(ends[1]), "worker")
	defer theirs.Close()
	c := &box{File: os.NewFile(uintptr(ends[0]), "guest"), exited: make(chan struct{})}
	c.command = exec.Command("bwrap", v.args...) //nolint:noctx // Remove ends it.
	c.command.Stdin, c.command.Stdout, c.command.Stderr, c.command.ExtraFiles = theirs, theirs, &c.stderr, v.files
	// In a group of its own, Ctrl-C does not reach a job that the worker is letting finish.
	c.command.Env, c.command.Dir, c.command.SysProcAttr = []string{}, "/", &syscall.SysProcAttr{Setpgid: true}
	if os.Geteuid() == 0 {
		// Root would be exempt from the process limit, and own the host's files.
		id := uint32(userid.Random())
		c.command.SysProcAttr.Credential = &syscall.Credential{Uid: id, Gid: id}
	}
	started := make(chan error)
	go func() {
		defer close(c.exited)
		runtime.LockOSThread() // --die-with-parent watches the thread that forked.
		var err error
		if sandbox == nil {
			defer runtime.UnlockOSThread()
		} else {
			err = sandbox.mount(int(c.command.SysProcAttr.Credential.Uid))
		}
		if err == nil {
			err = c.command.Start()
		}
		if started <- err; err == nil {
			_ = c.command.Wait()
		}
	}()
	if err := <-started; err != nil {
		return nil, errors.Join(fmt.Errorf("start bwrap: %w", err), c.Close())
	}
	return c, nil
}

type box struct {
	*os.File
	command *exec.Cmd
	stderr  wire.StderrHead
	exited  chan struct{}
}

func (c *box) Autopsy(ctx context.Context) (outOfMemory bool, cause string) {
	select {
	case <-c.exited:
		return false, strings.TrimSpace(fmt.Sprintf("%v %s", c.command.ProcessState, c.stderr))
	case <-ctx.Done():
		return false, "the guest does not answer"
	}
}

// Remove gives the guest a moment to end by itself, since bwrap then waits until all in the box is dead.
func (c *box) Remove(ctx context.Context) error {
	defer time.AfterFunc(time.Second, func() { _ = c.command.Process.Kill() }).Stop()
	select {
	case <-c.exited:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
