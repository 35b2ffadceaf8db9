package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/build"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/pkg/jsonmessage"

	"github.com/sandtrail/sandtrail/executor"
)

// Build is one image to make.
type Build struct {
	Tag string
	// Context holds the Dockerfile and what it copies.
	Context fs.FS
	Args    map[string]string
	Labels  map[string]string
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
	var archive bytes.Buffer
	packer := tar.NewWriter(&archive)
	if err := errors.Join(packer.AddFS(recipe.Context), packer.Close()); err != nil {
		return err
	}
	args := map[string]*string{}
	for name, value := range recipe.Args {
		args[name] = &value
	}
	response, err := b.engine.ImageBuild(ctx, &archive, build.ImageBuildOptions{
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
