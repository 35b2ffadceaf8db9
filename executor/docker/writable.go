package docker

import (
	"errors"
	"slices"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/sandtrail/sandtrail/executor/internal/boxroot"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

// HasWritableRoots reports whether a BoxSpec may have an ImageUser.
func (b *Backend) HasWritableRoots() bool { return !b.isGVisor() }

// makeWritable lets the guest put an overlay on the root, since the engine can set no limit on a container's own layer.
// disk is nil if the box's files are in memory.
func (b *Backend) makeWritable(host *container.HostConfig, disk *mount.Mount) error {
	if b.isGVisor() || host.NetworkMode.IsHost() {
		return errors.New("a box with a writable root can have neither gVisor nor the host's network")
	}
	// Root could read all in a folder of the host's, and leave a setuid program in a writable one.
	host.Mounts = slices.DeleteFunc(host.Mounts, func(m mount.Mount) bool { return m.Type == mount.TypeBind || m.Target == "/etc" })
	if disk != nil {
		disk.Target = boxroot.StateDir
		host.Mounts = append(host.Mounts, *disk)
	} else {
		host.Tmpfs[boxroot.StateDir] = host.Tmpfs[wire.Sandbox]
	}
	delete(host.Tmpfs, wire.Sandbox)
	// The guest gives SYS_ADMIN up before it greets. The engine's AppArmor profile would refuse its mounts.
	host.CapAdd = append(host.CapAdd, "SYS_ADMIN", "FSETID", "SETPCAP", "SETFCAP", "AUDIT_WRITE")
	host.SecurityOpt = append(slices.DeleteFunc(host.SecurityOpt, func(option string) bool { return option == "no-new-privileges" }), "apparmor=unconfined")
	return nil
}
