package docker

import (
	"context"
	"fmt"
	"io/fs"
	"path"

	cerrdefs "github.com/containerd/errdefs"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/executor/internal/boxroot"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/loopdisk"
)

// checkMountPoints refuses an image that has a link where a volume goes. By one, a repository's image could cover the guest
// with a program of its own, which would then start with the guest's capabilities.
func (b *Backend) checkMountPoints(ctx context.Context, spec executor.BoxSpec) error {
	key := [2]string{spec.ImageDigest, spec.Tree.Mount}
	if _, done := b.checked.Load(key); done {
		return nil
	}
	image, err := b.Inspect(ctx, spec.ImageDigest)
	if err != nil || image.Labels[CacheLabel] == "" && spec.ImageUser == "" { // The operator chose it, and the guest has few capabilities.
		return err
	}
	points := []string{wire.GuestDir, "/etc", wire.Sandbox, boxroot.StateDir, loopdisk.ServeDir, fillTarget}
	for dir := spec.Tree.Mount; len(dir) > 1; dir = path.Dir(dir) {
		points = append(points, dir)
	}
	return b.withUnstarted(ctx, spec.ImageDigest, nil, func(id string) error {
		for _, point := range points {
			if found, err := b.engine.ContainerStatPath(ctx, id, point); err != nil && !cerrdefs.IsNotFound(err) {
				return fmt.Errorf("look at %s in the image: %w", point, err)
			} else if found.Mode&fs.ModeSymlink != 0 {
				return fmt.Errorf("the image has a symbolic link at %s, where a box needs a folder", point)
			}
		}
		b.checked.Store(key, true)
		return nil
	})
}
