package docker

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

// guestMount is a volume of this worker's own. The guest is not baked into images, so that any image
// serves; and it is not a bind mount, so that the worker can itself be in a container.
func (b *Backend) guestMount(readOnly bool) mount.Mount {
	return mount.Mount{
		Type: mount.TypeVolume, Source: "sandtrail-guest-" + b.options.Owner, Target: wire.GuestDir, ReadOnly: readOnly,
		VolumeOptions: &mount.VolumeOptions{NoCopy: true, Labels: b.labels()},
	}
}

// installGuest fills the volume once, through a container of any image that is never started.
func (b *Backend) installGuest(ctx context.Context, image string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.installed {
		return nil
	}
	program, err := os.ReadFile(b.options.Guest)
	if err != nil {
		return err
	}
	archive, err := pack(map[string][]byte{"guest": program})
	if err != nil {
		return err
	}
	carrier, err := b.engine.ContainerCreate(ctx,
		&container.Config{Image: image, Entrypoint: []string{"never-started"}, Labels: b.labels()},
		&container.HostConfig{NetworkMode: "none", Mounts: []mount.Mount{b.guestMount(false)}}, nil, nil, "")
	if err != nil {
		return fmt.Errorf("create a container: %w", err)
	}
	err = b.engine.CopyToContainer(ctx, carrier.ID, wire.GuestDir, archive, container.CopyToContainerOptions{})
	b.installed = err == nil
	return errors.Join(err, b.removeContainer(context.WithoutCancel(ctx), carrier.ID))
}

// doubtGuest has the guest installed again, in case a failed start means that the volume was pruned.
func (b *Backend) doubtGuest() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.installed = false
}
