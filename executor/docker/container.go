package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/executor/internal/boxroot"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

// The guest lives under the box's limits, so they are this much wider than the job's.
const (
	guestMemory  = 10 * job.MiB
	guestThreads = 32
)

// gVisor's kernel lives under them too, and takes several of the host's threads for each of the job's.
const (
	kernelMemory  = 96 * job.MiB
	kernelThreads = 12
)

// Start implements executor.Backend.
func (b *Backend) Start(ctx context.Context, spec executor.BoxSpec) (executor.Box, error) {
	if err := b.checkMountPoints(ctx, spec); err != nil {
		return nil, err
	} else if err := b.installGuest(ctx, spec.ImageDigest); err != nil {
		return nil, fmt.Errorf("install the guest: %w", err)
	}
	host, err := b.hostConfig(ctx, spec)
	if err != nil {
		return nil, err
	}
	var disk *mount.Mount
	if spec.OnDisk {
		attached, release, err := b.attachDisk(ctx, spec)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", executor.ErrNoDisk, err)
		}
		defer release()
		disk = &attached
	}
	var volume string
	switch {
	case spec.ImageUser != "":
		if err := b.makeWritable(host, disk); err != nil {
			return nil, err
		}
	case spec.User != "":
		volume = b.mountAliases(host, disk, spec.User)
	case disk != nil:
		delete(host.Tmpfs, wire.Sandbox)
		host.Mounts = append(host.Mounts, *disk)
	}
	c, err := b.startGuest(ctx, spec, host)
	if err != nil {
		return nil, errors.Join(err, b.removeVolume(context.WithoutCancel(ctx), volume))
	}
	c.volume = volume
	return c, nil
}

// startGuest reaches the guest by a socket if that works with this engine, and otherwise by the engine's relay.
func (b *Backend) startGuest(ctx context.Context, spec executor.BoxSpec, host *container.HostConfig) (*box, error) {
	trySocket := b.mayUseSocket()
	if trySocket {
		if c, err := b.startWithSocket(ctx, spec, *host); err == nil {
			b.socketWorked.Store(true)
			return c, nil
		}
	}
	c, err := b.startBox(ctx, spec, host, nil)
	if err != nil {
		b.forgetGuest()
		return nil, err
	}
	if trySocket {
		b.socketFailed.Store(true)
	}
	return c, nil
}

// startWithSocket fails if the engine does not share this process's files, as when the worker is in a container.
func (b *Backend) startWithSocket(ctx context.Context, spec executor.BoxSpec, host container.HostConfig) (*box, error) {
	socket, err := listenForGuest()
	if err != nil {
		return nil, err
	}
	defer socket.close()
	host.Mounts = append(slices.Clip(host.Mounts), socket.mount())
	return b.startBox(ctx, spec, &host, socket)
}

// startBox has the guest connect to socket, or if that is nil, use the engine's relay.
func (b *Backend) startBox(ctx context.Context, spec executor.BoxSpec, host *container.HostConfig, socket *guestSocket) (*box, error) {
	var args []string
	if spec.ImageUser != "" {
		args = []string{boxroot.OverlayArgument}
	}
	if socket == nil {
		return b.startContainer(ctx, spec, host, args...)
	}
	c, err := b.startContainer(ctx, spec, host, append(args, socketTarget)...)
	if err != nil {
		return nil, err
	} else if err := c.connect(ctx, socket); err != nil {
		return nil, errors.Join(err, c.Remove(context.WithoutCancel(ctx)))
	}
	return c, nil
}

// startContainer runs the guest program with some arguments.
func (b *Backend) startContainer(ctx context.Context, spec executor.BoxSpec, host *container.HostConfig, args ...string) (*box, error) {
	env := diskEnv(host)
	if len(b.options.Certificates) > 0 {
		env = append(env, wire.CertificateEnv(wire.CertificatesFile)...)
	}
	if spec.User != "" {
		env = append(env, wire.UserVariable+"="+spec.User)
	}
	if spec.ImageUser != "" {
		env = append(env, wire.AccountVariable+"="+spec.ImageUser)
	}
	return b.startProgram(ctx, spec.ImageDigest, append([]string{wire.GuestProgram}, args...), env, host)
}

func (b *Backend) startProgram(ctx context.Context, image string, argv, env []string, host *container.HostConfig) (*box, error) {
	created, err := b.engine.ContainerCreate(ctx, &container.Config{
		Image: image, Entrypoint: argv, Env: env, User: "0:0", WorkingDir: "/",
		Hostname: "sandbox", Labels: b.labels(), Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
		// With StdinOnce the guest's input ends when the worker's connection does, however the worker dies.
		OpenStdin: true, StdinOnce: true, AttachStdin: true, AttachStdout: true, AttachStderr: true,
	}, host, nil, nil, "")
	if err != nil {
		return nil, fmt.Errorf("create a container: %w", err)
	}
	c := &box{backend: b, id: created.ID}
	b.held.Store(c.id, true)
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(err, c.Remove(context.WithoutCancel(ctx)))
	}
	return c, nil
}

func (b *Backend) hostConfig(ctx context.Context, spec executor.BoxSpec) (*container.HostConfig, error) {
	image, err := b.engine.ImageInspect(ctx, spec.ImageDigest)
	if err != nil {
		return nil, fmt.Errorf("look up image %s: %w", spec.ImageDigest, err)
	}
	tmpfs := func(size job.Size, mode string) string {
		// Inodes cost memory that size does not count.
		return fmt.Sprintf("rw,exec,nosuid,nodev,mode=%s,size=%d,nr_inodes=%d", mode, size, executor.MaxFilesOn(size))
	}
	filter, err := profile()
	if err != nil {
		return nil, err
	}
	memory, threads := int64(spec.Memory+guestMemory), spec.Processes+guestThreads
	if b.isGVisor() {
		memory, threads = memory+int64(kernelMemory), threads*kernelThreads
	}
	host := &container.HostConfig{
		NetworkMode: "none", DNS: []string{"127.0.0.1"}, DNSSearch: []string{"."}, ExtraHosts: []string{"sandbox:127.0.0.1"},
		IpcMode: container.IPCModePrivate, CgroupnsMode: container.CgroupnsModePrivate,
		ReadonlyRootfs: true, Init: new(false), LogConfig: container.LogConfig{Type: "none"},
		SecurityOpt: []string{"no-new-privileges", "seccomp=" + string(filter)}, Runtime: b.options.Runtime,
		// What the guest needs to become the job's user, answer its DNS and clean up after it. The job keeps none.
		CapDrop: []string{"ALL"}, CapAdd: []string{"SETUID", "SETGID", "KILL", "CHOWN", "DAC_OVERRIDE", "FOWNER", "NET_BIND_SERVICE"},
		Tmpfs: map[string]string{
			wire.Sandbox: tmpfs(spec.Disk, "755"), "/tmp": tmpfs(spec.Disk/4, "1777"), "/dev/shm": tmpfs(spec.Disk/4, "1777"),
		},
		Mounts: []mount.Mount{
			b.volume(b.guestVolume(), wire.GuestDir, true),
			// A copy of the image's /etc, where the guest adds the job's user.
			{Type: mount.TypeVolume, Target: "/etc", VolumeOptions: &mount.VolumeOptions{Labels: b.labels()}},
		},
		Resources: container.Resources{
			Memory: memory, MemorySwap: memory, NanoCPUs: int64(spec.CPUs * 1e9),
			PidsLimit: new(int64(threads)),
		},
	}
	if spec.HostNetwork {
		if b.isGVisor() {
			return nil, errors.New("gVisor cannot give a job the host's network")
		}
		host.NetworkMode, host.DNS, host.DNSSearch = "host", nil, nil
	}
	if spec.Tree.ID != "" {
		// The engine would make an empty volume in place of one that was pruned.
		tree := b.volume(treeVolume(spec.Tree.ID), spec.Tree.Mount, true)
		if _, err := b.engine.VolumeInspect(ctx, tree.Source); err != nil {
			return nil, fmt.Errorf("find the job's packages: %w", err)
		}
		host.Mounts = append(host.Mounts, tree)
	}
	for _, m := range slices.Concat(b.options.Mounts, spec.Mounts.All()) {
		host.Mounts = append(host.Mounts, mount.Mount{Type: mount.TypeBind, Source: m.Source, Target: m.Target, ReadOnly: !m.Writable,
			BindOptions: &mount.BindOptions{NonRecursive: true}}) // A mount beneath it would stay writable.
	}
	// A VOLUME of the image would be a writable place with no limit and no clean-up.
	if image.Config != nil {
		for dir := range image.Config.Volumes {
			if dir = path.Clean(dir); host.Tmpfs[dir] == "" && !slices.ContainsFunc(host.Mounts, func(m mount.Mount) bool { return m.Target == dir }) {
				host.Tmpfs[dir] = "ro"
			}
		}
	}
	return host, nil
}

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
