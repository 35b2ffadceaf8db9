package docker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/executor/internal/boxroot"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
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
	id, err := b.create(ctx, &container.Config{
		Image: image, Entrypoint: argv, Env: env, User: "0:0", WorkingDir: "/",
		Hostname: "sandbox", Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
		// With StdinOnce the guest's input ends when the worker's connection does, however the worker dies.
		OpenStdin: true, StdinOnce: true, AttachStdin: true, AttachStdout: true, AttachStderr: true,
	}, host)
	if err != nil {
		return nil, err
	}
	c := &box{backend: b, id: id}
	b.held.Store(c.id, true)
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(err, c.Remove(context.WithoutCancel(ctx)))
	}
	return c, nil
}

// create labels a container as this worker's. The image may be given by its digest.
func (b *Backend) create(ctx context.Context, config *container.Config, host *container.HostConfig) (id string, err error) {
	var created container.CreateResponse
	config.Labels = b.labels()
	if config.Image, err = b.reference(ctx, config.Image); err == nil {
		created, err = b.engine.ContainerCreate(ctx, config, host, nil, nil, "")
	}
	if err != nil {
		return "", fmt.Errorf("create a container: %w", err)
	}
	return created.ID, nil
}
