package docker

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/image"

	"github.com/sandtrail/sandtrail/executor"
)

// Labels returns an image's labels, or executor.ErrNoImage.
func (b *Backend) Labels(ctx context.Context, name string) (map[string]string, error) {
	found, err := b.Inspect(ctx, name)
	return found.Labels, err
}

// An image says in these labels what was baked into it. Any Dockerfile may set them.
const (
	runtimeLabel  = "sandtrail.runtime"
	packagesLabel = "sandtrail.packages"
	setupLabel    = "sandtrail.setup"
	versionLabel  = "sandtrail.version"
	// recipeLabel is on every image made from one of our recipes, or on top of one.
	recipeLabel = "sandtrail.recipe"
)

// ContentLabels returns the labels from which Images will read an image's contents.
func ContentLabels(contents executor.Image) map[string]string {
	return map[string]string{
		runtimeLabel: contents.Runtime, packagesLabel: strings.Join(contents.Packages, " "),
		// The builder would expand variables in plain text, and end it at a line break.
		setupLabel: base64.StdEncoding.EncodeToString([]byte(contents.Setup)),
	}
}

// Images implements executor.Backend.
func (b *Backend) Images(ctx context.Context) ([]executor.Image, error) {
	listed, err := b.engine.ImageList(ctx, image.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list images: %w", err)
	}
	var ours []executor.Image
	for _, found := range listed {
		if found.Labels[runtimeLabel]+found.Labels[recipeLabel]+found.Labels[versionLabel] == "" || found.Labels[CacheLabel] != "" {
			continue
		}
		digest, err := b.digestOf(ctx, found.ID)
		if cerrdefs.IsNotFound(err) { // It has just been removed.
			continue
		} else if err != nil {
			return nil, err
		}
		setup, _ := base64.StdEncoding.DecodeString(found.Labels[setupLabel])
		ours = append(ours, executor.Image{
			Digest: digest, Runtime: found.Labels[runtimeLabel], Packages: strings.Fields(found.Labels[packagesLabel]), Setup: string(setup),
			Names:   slices.DeleteFunc(found.RepoTags, func(tag string) bool { return tag == "<none>:<none>" }),
			Version: found.Labels[versionLabel], Bytes: found.Size, Created: time.Unix(found.Created, 0).UTC(),
		})
	}
	return ours, nil
}

// RemoveImage removes a name, or an image that has none. The engine refuses one that is in use.
func (b *Backend) RemoveImage(ctx context.Context, name string) error {
	return b.removeImage(ctx, name, image.RemoveOptions{PruneChildren: true})
}

// DeleteImage removes an image with all its names. The engine refuses one that a running container uses.
func (b *Backend) DeleteImage(ctx context.Context, digest string) error {
	return b.removeImage(ctx, digest, image.RemoveOptions{Force: true})
}

func (b *Backend) removeImage(ctx context.Context, name string, options image.RemoveOptions) error {
	name, err := b.reference(ctx, name)
	if err == nil {
		_, err = b.engine.ImageRemove(ctx, name, options)
	}
	return err
}
