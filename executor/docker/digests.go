package docker

import (
	"context"
	"regexp"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/image"
)

// An image's digest, as Sandtrail records it, is the hash of the image's configuration, which stays the same wherever the
// image is copied. The classic store takes that as the image's id. The containerd store takes the hash of a manifest, which
// changes with the layers' compression, so there the functions of this file translate.

var digestPattern = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

// digestOf takes the engine's id of an image.
func (b *Backend) digestOf(ctx context.Context, id string) (string, error) {
	if c, err := b.configured(ctx); err != nil || !c.containerdStore {
		return id, err
	}
	manifest, err := b.manifest(ctx, id)
	if err != nil {
		return "", err
	}
	digest := manifest.Config.Digest.String()
	b.engineIDs.Store(digest, id)
	return digest, nil
}

// reference returns what the engine calls an image that is given by its digest or otherwise. If the engine lacks the
// image, that is name itself.
func (b *Backend) reference(ctx context.Context, name string) (string, error) {
	if !digestPattern.MatchString(name) {
		return name, nil
	} else if c, err := b.configured(ctx); err != nil || !c.containerdStore {
		return name, err
	}
	known, _ := b.engineIDs.Load(name)
	last, _ := known.(string)
	for _, id := range []string{last, name} {
		if _, err := b.engine.ImageInspect(ctx, id); !cerrdefs.IsNotFound(err) {
			return id, err
		}
	}
	listed, err := b.engine.ImageList(ctx, image.ListOptions{})
	if err != nil {
		return "", err
	}
	// Reading a manifest for the first time is slow, so the images whose manifests are saved go first.
	for _, saved := range []bool{true, false} {
		for _, found := range listed {
			if _, err := savedManifest(found.ID); (err == nil) != saved {
				continue
			}
			// An image that cannot be read, as when it is for another platform, is not the one.
			if digest, _ := b.digestOf(ctx, found.ID); digest == name {
				return found.ID, nil
			}
		}
	}
	return name, ctx.Err()
}
