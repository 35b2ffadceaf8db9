package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/build"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/pkg/jsonmessage"

	"github.com/sandtrail/sandtrail/executor"
)

// Build is one image to make.
type Build struct {
	Tag string
	// Files holds the Dockerfile and what it copies.
	Files  map[string][]byte
	Args   map[string]string
	Labels map[string]string
}

// Labels returns an image's labels, or executor.ErrNoImage.
func (b *Backend) Labels(ctx context.Context, name string) (map[string]string, error) {
	found, err := b.engine.ImageInspect(ctx, name)
	switch {
	case cerrdefs.IsNotFound(err):
		return nil, executor.ErrNoImage
	case err != nil:
		return nil, fmt.Errorf("look up image %s: %w", name, err)
	case found.Config == nil:
		return map[string]string{}, nil
	}
	return found.Config.Labels, nil
}

// Build makes an image on the host's network, which also works on an engine with no bridge.
func (b *Backend) Build(ctx context.Context, recipe Build, progress io.Writer) error {
	archive, err := pack(recipe.Files)
	if err != nil {
		return err
	}
	args := map[string]*string{}
	for name, value := range recipe.Args {
		args[name] = &value
	}
	response, err := b.engine.ImageBuild(ctx, archive, build.ImageBuildOptions{
		Tags: []string{recipe.Tag}, BuildArgs: args, Labels: recipe.Labels, NetworkMode: "host", Remove: true, ForceRemove: true,
	})
	return follow(response.Body, err, progress)
}

// Pull fetches an image from its registry.
func (b *Backend) Pull(ctx context.Context, name string) error {
	body, err := b.engine.ImagePull(ctx, name, image.PullOptions{})
	return follow(body, err, io.Discard)
}

// Import makes an image of a tar archive of a root file system.
func (b *Backend) Import(ctx context.Context, tag string, archive io.Reader) error {
	body, err := b.engine.ImageImport(ctx, image.ImportSource{Source: archive, SourceName: "-"}, tag, image.ImportOptions{})
	return follow(body, err, io.Discard)
}

// follow reads a stream of progress to its end, since that is where the engine reports a failure.
func follow(body io.ReadCloser, err error, progress io.Writer) error {
	if err != nil {
		return err
	}
	defer body.Close()
	return jsonmessage.DisplayJSONMessagesStream(body, progress, 0, false, nil)
}

// pack makes a tar archive of files that anyone may read and run.
func pack(files map[string][]byte) (io.Reader, error) {
	var archive bytes.Buffer
	packer := tar.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		err := packer.WriteHeader(&tar.Header{Name: name, Mode: 0o555, Size: int64(len(files[name]))})
		if _, writeErr := packer.Write(files[name]); err != nil || writeErr != nil {
			return nil, errors.Join(err, writeErr)
		}
	}
	return &archive, packer.Close()
}

// An image says in these labels what was baked into it. Any Dockerfile may set them.
const (
	runtimeLabel  = "sandtrail.runtime"
	packagesLabel = "sandtrail.packages"
	setupLabel    = "sandtrail.setup"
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
		if found.Labels[runtimeLabel] == "" && found.Labels[recipeLabel] == "" {
			continue
		}
		setup, _ := base64.StdEncoding.DecodeString(found.Labels[setupLabel])
		ours = append(ours, executor.Image{
			Digest: found.ID, Runtime: found.Labels[runtimeLabel], Packages: strings.Fields(found.Labels[packagesLabel]), Setup: string(setup),
			Names: slices.DeleteFunc(found.RepoTags, func(tag string) bool { return tag == "<none>:<none>" }),
			Bytes: found.Size, Created: time.Unix(found.Created, 0).UTC(),
		})
	}
	return ours, nil
}

// RemoveImage removes a name, or an image that has none. The engine refuses one that is in use.
func (b *Backend) RemoveImage(ctx context.Context, name string) error {
	_, err := b.engine.ImageRemove(ctx, name, image.RemoveOptions{PruneChildren: true})
	return err
}
