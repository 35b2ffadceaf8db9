package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/executor/internal/vm"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

// Confined is a program of the microVM backend's, in a container that has no network and a read-only root.
type Confined struct {
	Image string
	Argv  []string
	// Files are all that it sees of the host.
	Files   []executor.Mount
	Memory  job.Size
	CPUs    float64
	Threads int64
	KVM     bool
}

func (p Confined) hostConfig() *container.HostConfig {
	host := &container.HostConfig{
		NetworkMode: "none", IpcMode: container.IPCModeNone, CgroupnsMode: container.CgroupnsModePrivate, ReadonlyRootfs: true,
		Init: new(false), LogConfig: container.LogConfig{Type: "none"}, CapDrop: []string{"ALL"}, SecurityOpt: []string{"no-new-privileges"},
		Resources: container.Resources{Memory: int64(p.Memory), MemorySwap: int64(p.Memory), PidsLimit: &p.Threads},
	}
	if p.CPUs > 0 { // Unlike NanoCPUs, a quota may be more than the host has.
		host.CPUPeriod, host.CPUQuota = 100_000, int64(p.CPUs*100_000)
	}
	if p.KVM {
		host.Devices = []container.DeviceMapping{{PathOnHost: "/dev/kvm", PathInContainer: "/dev/kvm", CgroupPermissions: "rw"}}
	}
	for _, f := range p.Files {
		host.Mounts = append(host.Mounts, mount.Mount{Type: mount.TypeBind, Source: f.Source, Target: f.Target, ReadOnly: !f.Writable})
	}
	return host
}

// StartVMM runs a VMM under the guest program's supervision. The Box is the VMM's stream, and leases goes to the supervisor.
func (b *Backend) StartVMM(ctx context.Context, vmm Confined) (_ executor.Box, leases io.Writer, err error) {
	if err := b.installGuest(ctx, vmm.Image); err != nil {
		return nil, nil, fmt.Errorf("install the guest: %w", err)
	}
	socket, err := listenForGuest()
	if err != nil {
		return nil, nil, err
	}
	defer socket.close()
	host := vmm.hostConfig()
	host.Mounts = append(host.Mounts, b.volume(b.guestVolume(), wire.GuestDir, true), socket.mount())
	// The supervisor gives the VMM a user of its own, who keeps none of these.
	host.CapAdd = []string{"SETUID", "SETGID", "CHOWN"}
	c, err := b.startProgram(ctx, vmm.Image, append([]string{wire.GuestProgram, vm.SuperviseArgument, socketTarget}, vmm.Argv...), nil, host)
	if err != nil {
		b.forgetGuest()
		return nil, nil, err
	} else if err := c.connect(ctx, socket); err != nil {
		return nil, nil, errors.Join(fmt.Errorf("%w %s", err, c.stderr), c.Remove(context.WithoutCancel(ctx)))
	}
	return c, c.attached.Conn, nil
}

// Run runs a program to its end, which must be a success.
func (b *Backend) Run(ctx context.Context, program Confined, input io.Reader) (err error) {
	c, err := b.startProgram(ctx, program.Image, program.Argv, nil, program.hostConfig())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close(), c.Remove(context.WithoutCancel(ctx))) }()
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()
	var reading sync.WaitGroup
	reading.Go(func() { _, _ = io.Copy(io.Discard, c.in) })
	_, err = io.Copy(c, input)
	_ = c.attached.CloseWrite() // If the program has not seen the end of its input, it has failed already.
	reading.Wait()
	if _, cause := c.Autopsy(ctx); !strings.HasPrefix(cause, "exit code 0") {
		return fmt.Errorf("run %s: %s", program.Argv[0], cause)
	}
	return err
}

// Export passes use an image's variables, and its files as a tar archive.
func (b *Backend) Export(ctx context.Context, image string, use func(env []string, archive io.Reader) error) error {
	found, err := b.Inspect(ctx, image)
	if err != nil {
		return err
	}
	return b.withUnstarted(ctx, image, nil, func(id string) error {
		archive, err := b.engine.ContainerExport(ctx, id)
		if err != nil {
			return fmt.Errorf("export image %s: %w", image, err)
		}
		defer archive.Close()
		return use(found.Env, archive)
	})
}
