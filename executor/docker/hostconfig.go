package docker

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/sandtrail/sandtrail/executor"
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

// hostConfig returns the limits, the confinement and the mounts of a box.
func (b *Backend) hostConfig(ctx context.Context, spec executor.BoxSpec) (*container.HostConfig, error) {
	image, err := b.inspect(ctx, spec.ImageDigest)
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
		} else if c, _ := b.configured(ctx); c.remapped {
			return nil, errors.New("an engine with userns-remap cannot give a job the host's network")
		}
		host.NetworkMode, host.DNS, host.DNSSearch = "host", nil, nil
	} else if !b.isGVisor() {
		host.Sysctls = map[string]string{strings.ReplaceAll(wire.TimeWaitSysctl, "/", "."): "0"}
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
