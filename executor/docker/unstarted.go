package docker

import (
	"context"
	"errors"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
)

// withUnstarted calls use with a container that never runs, through which an image's files and a volume's can be reached.
func (b *Backend) withUnstarted(ctx context.Context, image string, mounts []mount.Mount, use func(id string) error) error {
	id, err := b.create(ctx, &container.Config{Image: image, Entrypoint: []string{"never-started"}}, &container.HostConfig{NetworkMode: "none", Mounts: mounts})
	if err != nil {
		return err
	}
	err = use(id)
	return errors.Join(err, b.removeContainer(context.WithoutCancel(ctx), id))
}
