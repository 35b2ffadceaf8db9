package docker

import (
	"context"
	"os"
	"path"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

// The guest is in a volume. It is not baked into images, so that any image serves; and it is not a bind
// mount, so that the worker can itself be in a container.
func (b *Backend) guestVolume() string { return "guest-" + b.options.Owner + b.options.Use }

// installGuest fills the volume once.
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
	archive, err := pack(map[string][]byte{"guest": program, socketName: nil, path.Base(wire.CertificatesFile): b.options.Certificates})
	if err != nil {
		return err
	}
	err = b.fill(ctx, b.guestVolume(), image, archive)
	b.installed = err == nil
	return err
}

// forgetGuest has the guest installed again, in case a failed start means that the volume was pruned.
func (b *Backend) forgetGuest() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.installed = false
}
