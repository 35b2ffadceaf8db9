package microvm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/executor/docker"
	"github.com/sandtrail/sandtrail/executor/internal/vm"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/loopdisk"
	"github.com/sandtrail/sandtrail/job"
)

// The guest lives under the box's limits, so they are this much wider than the job's.
const (
	guestMemory  = 10 * job.MiB
	guestThreads = 32
)

// vmMemory adds room for the kernel, its page tables and its init.
func vmMemory(limit job.Size) job.Size {
	return (limit + guestMemory + 96*job.MiB + limit/32) / job.MiB * job.MiB
}

// HostMemory is the most that a VM takes of the host, given its box's memory limit.
func (b *Backend) HostMemory(limit job.Size) job.Size { return vmMemory(limit) + b.vmm.overhead() }

// Start implements executor.Backend.
func (b *Backend) Start(ctx context.Context, spec executor.BoxSpec) (executor.Box, error) {
	if spec.HostNetwork || len(spec.Mounts.All()) > 0 {
		return nil, errors.New("a microVM can have neither the host's network nor its folders")
	} else if time.Until(b.lease()) <= 0 {
		return nil, errors.New("the worker has no lease")
	}
	spec.OnDisk = spec.OnDisk || spec.ImageUser != ""
	plan, err := b.plan(ctx, spec)
	if err != nil {
		return nil, err
	}
	for _, file := range plan.pinned {
		if err := file.check(); err != nil {
			return nil, err
		}
	}
	if spec.OnDisk {
		path, err := b.makeWorkspaceDisk(ctx, spec.Disk)
		if err != nil {
			return nil, fmt.Errorf("make the workspace's disk: %w", err)
		}
		defer os.Remove(path) // The container keeps it, and then no crash can leave it behind.
		plan.addDisk(vm.WorkspaceDisk, path, true)
	}
	stream, supervisor, err := b.engine.StartVMM(ctx, docker.Confined{
		Image: b.boot.vmmImage, Argv: b.vmm.command(plan.machine), Files: plan.files, KVM: !b.options.Emulate, Memory: b.HostMemory(spec.Memory),
		// The VM cannot use more than its processors. The rest is for the threads that serve its devices.
		CPUs: float64(plan.machine.cpus) + 0.5, Threads: int64(plan.machine.cpus) + vmmThreads,
	})
	if err != nil {
		return nil, err
	}
	c := &box{Box: stream, closed: make(chan struct{})}
	go c.keepAlive(supervisor, b.lease, plan.pinned)
	_ = json.NewEncoder(c).Encode(plan.box) // If the VMM has failed, the guest does not greet, and Autopsy says why.
	return c, nil
}

// bootPlan is one VM, as the VMM, its container and the VM's init each see it.
type bootPlan struct {
	machine machine
	files   []executor.Mount
	box     vm.Box
	pinned  []*pinnedFile
}

// addFile returns the path at which the VMM sees a file.
func (p *bootPlan) addFile(name, source string, writable bool) string {
	p.files = append(p.files, executor.Mount{Source: source, Target: "/vm/" + name, Writable: writable})
	return "/vm/" + name
}

func (p *bootPlan) addDisk(serial, source string, writable bool) {
	p.machine.disks = append(p.machine.disks, disk{serial: serial, path: p.addFile(serial, source, writable), writable: writable})
	p.box.Disks = append(p.box.Disks, serial)
}

func (b *Backend) plan(ctx context.Context, spec executor.BoxSpec) (*bootPlan, error) {
	initramfs, err := b.initramfs()
	if err != nil {
		return nil, err
	}
	p := &bootPlan{
		machine: machine{memory: vmMemory(spec.Memory), cpus: int(math.Ceil(spec.CPUs))},
		pinned:  []*pinnedFile{b.boot.kernel, b.boot.initramfs, initramfs},
		box: vm.Box{
			Env:    []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOSTNAME=sandbox"},
			Memory: int64(spec.Memory + guestMemory), Threads: int64(spec.Processes + guestThreads), CPUs: spec.CPUs, Aliases: wire.Aliases(spec.User),
		},
	}
	p.machine.kernel, p.machine.initramfs = p.addFile("kernel", b.boot.kernel.path, false), p.addFile("initramfs", initramfs.path, false)
	for path, size := range map[string]job.Size{wire.Sandbox: spec.Disk, wire.Temporary: spec.Disk / 4, "/dev/shm": spec.Disk / 4} {
		if path != wire.Sandbox || !spec.OnDisk {
			p.box.Folders = append(p.box.Folders, vm.Folder{Path: path, Bytes: int64(size), Files: executor.MaxFilesOn(size)})
		}
	}
	if spec.ImageDigest != "" {
		image, err := b.store.disk(ctx, b.boot.vmmImage, spec.ImageDigest)
		if err != nil {
			return nil, err
		}
		p.addDisk(vm.ImageDisk, image.path, false)
		p.pinned, p.box.Env = append(p.pinned, image.pinnedFile), slices.Concat(p.box.Env, image.env)
	}
	if spec.Tree.ID != "" {
		found, had := b.trees.Load(spec.Tree.ID)
		if !had {
			return nil, errors.New("the job's packages are gone")
		}
		tree := found.(*pinnedFile)
		p.addDisk(vm.PackagesDisk, tree.path, false)
		p.pinned, p.box.PackagesMount = append(p.pinned, tree), spec.Tree.Mount
	}
	if len(b.options.Certificates) > 0 {
		p.box.Env = append(p.box.Env, wire.CertificateEnv(wire.CertificatesFile)...)
	}
	if spec.User != "" {
		p.box.Env = append(p.box.Env, wire.UserVariable+"="+spec.User)
	}
	if spec.ImageUser != "" {
		p.box.Env = append(p.box.Env, wire.AccountVariable+"="+spec.ImageUser)
	}
	return p, nil
}

func (b *Backend) makeWorkspaceDisk(ctx context.Context, size job.Size) (path string, err error) {
	dir, err := b.own.Path()
	if err != nil {
		return "", err
	}
	file, err := newSharedFile(dir)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if err := loopdisk.Format(ctx, file, int64(size), executor.MaxFilesOn(size)); err != nil {
		return "", errors.Join(err, os.Remove(file.Name()))
	}
	return file.Name(), nil
}

// box is the stream of a VM.
type box struct {
	executor.Box
	closed  chan struct{}
	closing sync.Once
	// mismatch is set if the VM was ended because one of its files changed.
	mismatch atomic.Pointer[error]
}

// keepAlive passes the lease on until the box is closed. A VM reads its disks for as long as it runs, so it is ended
// if one of them no longer matches its hash.
func (c *box) keepAlive(supervisor io.Writer, lease func() time.Time, pinned []*pinnedFile) {
	for {
		until := lease()
		if vm.WriteLease(supervisor, until) != nil {
			return
		}
		select {
		case <-c.closed:
			return
		case <-time.After(min(max(time.Until(until)/8, 20*time.Millisecond), time.Second)):
		}
		for _, file := range pinned {
			if err := file.checkUnchanged(); err != nil {
				c.mismatch.Store(&err)
				_ = c.Close()
			}
		}
	}
}

func (c *box) Close() (err error) {
	c.closing.Do(func() {
		close(c.closed)
		err = c.Box.Close()
	})
	return err
}

func (c *box) Autopsy(ctx context.Context) (outOfMemory bool, cause string) {
	if err := c.mismatch.Load(); err != nil {
		return false, (*err).Error()
	}
	outOfMemory, cause = c.Box.Autopsy(ctx)
	return outOfMemory || strings.Contains(cause, vm.OutOfMemory), cause
}
