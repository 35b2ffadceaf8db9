package docker

import (
	"crypto/rand"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

// mountAliases shows a box's /sandbox, which is disk or else a tmpfs, at the paths of its user too. Only a volume with
// a name can be mounted several times, and the engine does not remove such a one, so this returns the name.
func (b *Backend) mountAliases(host *container.HostConfig, disk *mount.Mount, user string) (volume string) {
	shared := b.volume("workspace-"+strings.ToLower(rand.Text()), wire.Sandbox, false)
	if disk != nil {
		shared.VolumeOptions = disk.VolumeOptions
	} else {
		options := map[string]string{"type": "tmpfs", "device": "tmpfs", "o": host.Tmpfs[wire.Sandbox]}
		shared.VolumeOptions.DriverConfig = &mount.Driver{Name: "local", Options: options}
	}
	for _, shared.Target = range append(wire.Aliases(user), wire.Sandbox) {
		delete(host.Tmpfs, shared.Target)
		host.Mounts = append(host.Mounts, shared)
	}
	return shared.Source
}
