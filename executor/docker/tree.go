package docker

import (
	"context"
	"io"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/sandtrail/sandtrail/executor"
)

// volume is one of this worker's own, which goes when the worker does.
func (b *Backend) volume(name, target string, readOnly bool) mount.Mount {
	return mount.Mount{
		Type: mount.TypeVolume, Source: "sandtrail-" + name, Target: target, ReadOnly: readOnly,
		VolumeOptions: &mount.VolumeOptions{NoCopy: true, Labels: b.labels()},
	}
}

const fillTarget = "/.volume"

// fill unpacks a tar archive into a volume, by way of any image.
func (b *Backend) fill(ctx context.Context, name, image string, archive io.Reader) error {
	return b.withUnstarted(ctx, image, []mount.Mount{b.volume(name, fillTarget, false)}, func(id string) error {
		return b.engine.CopyToContainer(ctx, id, fillTarget, archive, container.CopyToContainerOptions{})
	})
}

func treeVolume(id string) string { return "packages-" + id }

// AddTree implements executor.Backend.
func (b *Backend) AddTree(ctx context.Context, id, imageDigest string, archive io.Reader) error {
	if err := b.checkMountPoints(ctx, executor.BoxSpec{ImageDigest: imageDigest}); err != nil {
		return err
	}
	return b.fill(ctx, treeVolume(id), imageDigest, archive)
}

// RemoveTree implements executor.Backend.
func (b *Backend) RemoveTree(ctx context.Context, id string) error {
	return ignoreGone(b.engine.VolumeRemove(ctx, b.volume(treeVolume(id), "", true).Source, true))
}
