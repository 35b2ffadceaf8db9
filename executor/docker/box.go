package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

// box is a container. It is always attached, for the guest's standard error.
type box struct {
	backend *Backend
	id      string
	// volume, if set, is removed after the container.
	volume string

	// in and out are the guest's socket, or else its standard output and input.
	in  io.ReadCloser
	out io.Writer

	attached types.HijackedResponse
	stdout   *io.PipeReader
	copied   chan struct{}
	stderr   wire.StderrHead
}

func (c *box) start(ctx context.Context) (err error) {
	options := container.AttachOptions{Stream: true, Stdin: true, Stdout: true, Stderr: true}
	if c.attached, err = c.backend.engine.ContainerAttach(ctx, c.id, options); err != nil {
		return fmt.Errorf("attach to a container: %w", err)
	}
	if err := c.backend.engine.ContainerStart(ctx, c.id, container.StartOptions{}); err != nil {
		c.attached.Close()
		return fmt.Errorf("start a container: %w", err)
	}
	var stdout *io.PipeWriter
	c.stdout, stdout = io.Pipe()
	c.in, c.out, c.copied = c.stdout, c.attached.Conn, make(chan struct{})
	go func() {
		defer close(c.copied)
		_, err := stdcopy.StdCopy(stdout, &c.stderr, c.attached.Reader)
		stdout.CloseWithError(err)
	}()
	return nil
}

// connect waits for the guest's connection. On failure it closes the box.
func (c *box) connect(ctx context.Context, socket *guestSocket) error {
	conn, err := socket.accept(ctx, c.copied)
	if err != nil {
		return errors.Join(err, c.Close())
	}
	c.in, c.out = conn, conn
	go func() {
		// A box that the engine has let go of could not be removed, so it is lost as it would be on the relay.
		<-c.copied
		_, _ = conn.CloseRead(), conn.CloseWrite()
	}()
	return nil
}

// Read holds an error back for a moment, since a guest's socket closes before the engine has passed on what the
// guest wrote to its standard error as it died.
func (c *box) Read(p []byte) (int, error) {
	n, err := c.in.Read(p)
	if err != nil {
		select {
		case <-c.copied:
		case <-time.After(time.Second):
		}
	}
	return n, err
}

func (c *box) Write(p []byte) (int, error) { return c.out.Write(p) }

func (c *box) Close() error {
	c.attached.Close()
	err := errors.Join(c.in.Close(), c.stdout.Close())
	<-c.copied
	return err
}

func (c *box) Autopsy(ctx context.Context) (outOfMemory bool, cause string) {
	stopped, failed := c.backend.engine.ContainerWait(ctx, c.id, container.WaitConditionNotRunning)
	select {
	case <-stopped:
	case err := <-failed:
		return false, err.Error()
	}
	found, err := c.backend.engine.ContainerInspect(ctx, c.id)
	if err != nil {
		return false, err.Error()
	}
	<-c.copied
	return found.State.OOMKilled, strings.TrimSpace(fmt.Sprintf("exit code %d %s", found.State.ExitCode, c.stderr))
}

func (c *box) Remove(ctx context.Context) error {
	defer c.backend.held.Delete(c.id)
	return cmp.Or(c.backend.removeContainer(ctx, c.id), c.backend.removeVolume(ctx, c.volume))
}
