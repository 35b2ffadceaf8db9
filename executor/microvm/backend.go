// Package microvm makes boxes that are virtual machines, each with a kernel of its own and no network card. It boots
// disks that it makes from a Docker engine's images, and confines each VMM in a container of that engine's.
package microvm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/executor/docker"
	"github.com/sandtrail/sandtrail/executor/internal/guestconn"
	"github.com/sandtrail/sandtrail/executor/internal/workerdir"
	"github.com/sandtrail/sandtrail/job"
)

// Name is the backend's name in settings and on the record.
const Name = "microvm"

// Options say whose VMs a Backend makes, and how.
type Options struct {
	// Guest is the path of the guest program.
	Guest string
	// Fleet is shared by all workers of one database, and Owner is unique to this one.
	Fleet, Owner string
	// Dir is the folder of the Store.
	Dir string
	// DiskDir is where the disks of workspaces and packages take room. The default is the system's temporary directory.
	DiskDir string
	// Certificates, if set, are the PEM certificates that jobs trust.
	Certificates []byte
	// Emulate runs VMs without KVM. That is slow, and no security boundary.
	Emulate bool
}

// Backend implements executor.Backend.
type Backend struct {
	options Options
	engine  *docker.Backend
	store   *Store
	vmm     vmm
	own     *workerdir.Dir
	lease   func() time.Time

	// boot is what all of this backend's VMs boot, whatever is built later. initramfs is its own, with the guest added.
	boot      bootFiles
	initramfs func() (*pinnedFile, error)
	// trees has a *pinnedFile for the id of each tree.
	trees sync.Map
}

// New reads what the Store has pinned. It boots nothing; Check does.
func New(options Options) (*Backend, error) {
	if runtime.GOARCH != "amd64" {
		return nil, errors.New("the backend microvm needs an x86-64 host")
	}
	engine, err := docker.New(docker.Options{Guest: options.Guest, Fleet: options.Fleet, Owner: options.Owner, Use: Name})
	if err != nil {
		return nil, err
	}
	b := &Backend{
		options: options, engine: engine, store: NewStore(options.Dir, engine), vmm: newQEMU(options.Emulate),
		own:   workerdir.New(options.DiskDir, "sandtrail-microvm", options.Fleet, options.Owner, 0o700),
		lease: func() time.Time { return time.Now().Add(time.Minute) },
	}
	b.initramfs = sync.OnceValues(b.addGuest)
	if b.boot, err = b.store.bootFiles(); err != nil {
		return nil, errors.Join(err, engine.Close(context.Background()))
	}
	return b, nil
}

// UseLease has each VM killed when the time that lease last returned has passed. Without it, VMs end a minute after
// this process has frozen. It must not be called while there are any.
func (b *Backend) UseLease(lease func() time.Time) { b.lease = lease }

// Describe implements executor.Backend.
func (b *Backend) Describe() string { return Name }

// Enforcement implements executor.Backend.
func (b *Backend) Enforcement() string {
	const means = "memory and cpus by the VM's size and by cgroups outside and inside it, processes by rlimit"
	if b.options.Emulate {
		return means + "; emulated, which is no security boundary"
	}
	return means
}

// Kernel returns the hex SHA-256 of the kernel that the VMs boot, and whether they are emulated.
func (b *Backend) Kernel() (sha256 string, emulated bool) {
	return b.boot.kernel.sha256, b.options.Emulate
}

// SingleUse implements executor.Backend. Only a workspace has root, and its VM serves nothing else.
func (b *Backend) SingleUse() bool { return false }

// SeparatesBoxes implements executor.Separator.
func (b *Backend) SeparatesBoxes() bool { return true }

// Images implements executor.Backend.
func (b *Backend) Images(ctx context.Context) ([]executor.Image, error) { return b.engine.Images(ctx) }

// Resolve implements executor.Backend. The image's disk is made when a VM first needs it.
func (b *Backend) Resolve(ctx context.Context, image string) (string, error) {
	return b.engine.Resolve(ctx, image)
}

// Check implements executor.Backend by booting a VM, since some hosts have a /dev/kvm on which no kernel runs.
func (b *Backend) Check(ctx context.Context) error {
	if err := b.Probe(ctx); err != nil {
		return err
	}
	const cure = "; use a host with hardware virtualization, or for tests set microvm.emulate, which is no security boundary"
	timeout := 15 * time.Second
	if b.options.Emulate {
		timeout = 2 * time.Minute
	} else if _, err := os.Stat("/dev/kvm"); err != nil {
		return errors.New("this host has no KVM" + cure)
	}
	err := b.bootEmpty(ctx, timeout)
	if err != nil && !b.options.Emulate {
		return fmt.Errorf("KVM does not work on this host: %w%s", err, cure)
	}
	return err
}

// bootEmpty boots a VM that has no image, as far as its guest's greeting.
func (b *Backend) bootEmpty(ctx context.Context, timeout time.Duration) error {
	// This worker has not yet joined its fleet, whose other workers would take the VM for a dead one's.
	options := b.options
	options.Fleet, options.Owner = job.NewID().String(), job.NewID().String()
	trial, err := New(options)
	if err != nil {
		return err
	}
	defer trial.Close(context.WithoutCancel(ctx))
	box, err := trial.Start(ctx, executor.BoxSpec{Memory: 32 * job.MiB, Disk: job.MiB, Processes: 1, CPUs: 1})
	if err != nil {
		return err
	}
	booting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := guestconn.Open(booting, box)
	if conn.Close(); errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("a VM did not boot in %v", timeout)
	} else if err != nil {
		_, cause := box.Autopsy(booting)
		err = fmt.Errorf("a VM did not boot: %w (%s)", err, cause)
	}
	return err
}

// Probe is as much of Check as needs no VM.
func (b *Backend) Probe(ctx context.Context) error {
	if err := b.engine.Probe(ctx); err != nil {
		return err
	} else if _, err := b.engine.Resolve(ctx, b.boot.vmmImage); errors.Is(err, executor.ErrNoImage) {
		return errors.New("the engine no longer has QEMU's image; " + rebuildHint)
	}
	return cmp.Or(b.boot.kernel.check(), b.boot.initramfs.check())
}

// AwaitOutage returns when the engine goes away, or ctx ends.
func (b *Backend) AwaitOutage(ctx context.Context) { b.engine.AwaitOutage(ctx) }

// AddTree implements executor.Backend.
func (b *Backend) AddTree(ctx context.Context, id, _ string, archive io.Reader) error {
	dir, err := b.own.Path()
	if err != nil {
		return err
	}
	disk, err := writePinned(dir, "the disk of the job's packages", "packages-"+id, b.store.diskOf(ctx, b.boot.vmmImage, archive))
	if err == nil {
		b.trees.Store(id, disk)
	}
	return err
}

// RemoveTree implements executor.Backend.
func (b *Backend) RemoveTree(_ context.Context, id string) error {
	if disk, had := b.trees.LoadAndDelete(id); had {
		return os.Remove(disk.(*pinnedFile).path)
	}
	return nil
}

// Sweep removes what the fleet's workers have left, but for those that alive returns.
func (b *Backend) Sweep(ctx context.Context, alive func(context.Context) ([]string, error)) error {
	return errors.Join(b.engine.Sweep(ctx, alive), b.own.Sweep(ctx, alive))
}

// Close removes all that this backend made, except in the Store.
func (b *Backend) Close(ctx context.Context) error {
	return errors.Join(b.engine.Close(ctx), b.own.Remove())
}
