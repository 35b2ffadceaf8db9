package docker

import (
	"bytes"
	"context"
	"fmt"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/loopdisk"
)

// markLabel has the mark of a volume's disk.
const markLabel = "sandtrail.mark"

// attachDisk makes a disk for a box, and returns its mount. The disk goes once release has been called and no box has
// it mounted.
//
// The engine may be on another host, and this process need not be root. So the guest program attaches the loop device,
// in a container of its own that may use loop devices and do nothing else.
func (b *Backend) attachDisk(ctx context.Context, spec executor.BoxSpec) (disk mount.Mount, release func(), err error) {
	image, err := loopdisk.NewFile("")
	if err != nil {
		return disk, nil, err
	}
	defer image.Close()
	engine, err := b.configured(ctx)
	if err != nil {
		return disk, nil, err
	}
	mark, err := loopdisk.FormatMarked(ctx, image, int64(spec.Disk), executor.MaxFilesOn(spec.Disk), engine.root)
	if err != nil {
		return disk, nil, err
	}
	host := &container.HostConfig{
		AutoRemove: true, NetworkMode: "none", ReadonlyRootfs: true, Init: new(false), LogConfig: container.LogConfig{Type: "none"},
		CapDrop: []string{"ALL"}, CapAdd: []string{"MKNOD"}, SecurityOpt: []string{"no-new-privileges"},
		Resources: container.Resources{DeviceCgroupRules: []string{"b 7:* rwm", "c 10:237 rwm"}},
		Mounts: []mount.Mount{
			b.volume(b.guestVolume(), wire.GuestDir, true),
			{Type: mount.TypeVolume, Target: loopdisk.ServeDir, VolumeOptions: &mount.VolumeOptions{NoCopy: true, Labels: b.labels()}},
		},
	}
	if engine.remapped { // No device can be made in a user namespace. Outside it, the volume is another user's.
		host.UsernsMode, host.CapAdd = "host", append(host.CapAdd, "DAC_OVERRIDE")
	}
	helper, err := b.startContainer(ctx, spec, host, loopdisk.ServeArgument)
	if err != nil {
		return disk, nil, err
	}
	// The end of its input ends it, and the engine then removes it.
	release = func() {
		_ = helper.Close()
		b.held.Delete(helper.id)
	}
	stop := context.AfterFunc(ctx, release)
	number, err := loopdisk.Send(helper, image)
	if stop(); err != nil {
		release()
		return disk, nil, fmt.Errorf("%w %s", err, bytes.TrimSpace(helper.stderr))
	}
	labels := b.labels()
	labels[markLabel] = mark
	return mount.Mount{Type: mount.TypeVolume, Target: wire.Sandbox, VolumeOptions: &mount.VolumeOptions{
		NoCopy: true, Labels: labels,
		DriverConfig: &mount.Driver{Name: "local", Options: map[string]string{
			"type": "ext4", "device": loopdisk.Path(number), "o": "nosuid,nodev,noatime," + loopdisk.MountOptions,
		}},
	}}, release, nil
}

// diskEnv tells a guest which disk to expect, if its box has one. The engine mounts the device by name, and if the
// container that attached it has been removed or has died by then, the name may be that of another box's disk.
func diskEnv(host *container.HostConfig) []string {
	for _, m := range host.Mounts {
		if m.VolumeOptions != nil && m.VolumeOptions.Labels[markLabel] != "" {
			return []string{wire.DiskVariable + "=" + m.VolumeOptions.Labels[markLabel]}
		}
	}
	return nil
}
