package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/build"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/pkg/jsonmessage"
)

// Build is one image to make.
type Build struct {
	Tag string
	// Files holds the Dockerfile and what it copies.
	Files  map[string][]byte
	Args   map[string]string
	Labels map[string]string
	// VersionFile, if set, is a file that the Dockerfile writes. Its text becomes the image's Version.
	VersionFile string
}

// Build makes an image on the host's network, which also works on an engine with no bridge. An engine with userns-remap
// refuses that, so there it uses the bridge.
func (b *Backend) Build(ctx context.Context, recipe Build, progress io.Writer) error {
	if recipe.VersionFile == "" {
		_, err := b.build(ctx, recipe, progress)
		return err
	}
	// A Dockerfile cannot compute a label, so a second build adds it. Only that one has the tag and the other labels.
	id, err := b.build(ctx, Build{Files: recipe.Files, Args: recipe.Args}, progress)
	if err != nil {
		return err
	}
	version, err := b.readLine(ctx, id, recipe.VersionFile)
	if err != nil {
		return fmt.Errorf("read %s: %w", recipe.VersionFile, err)
	}
	labelled := Build{Tag: recipe.Tag, Files: map[string][]byte{"Dockerfile": []byte("FROM " + id)}, Labels: map[string]string{versionLabel: version}}
	maps.Copy(labelled.Labels, recipe.Labels)
	_, err = b.build(ctx, labelled, progress)
	return err
}

// readLine returns the text of a short file of an image.
func (b *Backend) readLine(ctx context.Context, image, path string) (line string, err error) {
	err = b.withUnstarted(ctx, image, nil, func(id string) error {
		packed, _, err := b.engine.CopyFromContainer(ctx, id, path)
		if err != nil {
			return err
		}
		defer packed.Close()
		archive := tar.NewReader(packed)
		if _, err := archive.Next(); err != nil {
			return err
		}
		text, err := io.ReadAll(io.LimitReader(archive, 200))
		line = strings.TrimSpace(string(text))
		return err
	})
	return line, err
}

func (b *Backend) build(ctx context.Context, recipe Build, progress io.Writer) (id string, err error) {
	archive, err := pack(recipe.Files)
	if err != nil {
		return "", err
	}
	args := map[string]*string{}
	for name, value := range recipe.Args {
		if value, err = b.reference(ctx, value); err != nil { // It may be the base's digest.
			return "", err
		}
		args[name] = &value
	}
	network := "host"
	if c, err := b.configured(ctx); err != nil {
		return "", err
	} else if c.remapped {
		network = "default"
	}
	response, err := b.engine.ImageBuild(ctx, archive, build.ImageBuildOptions{
		Tags: strings.Fields(recipe.Tag), BuildArgs: args, Labels: recipe.Labels, NetworkMode: network, Remove: true, ForceRemove: true,
	})
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var result build.Result
	err = jsonmessage.DisplayJSONMessagesStream(response.Body, progress, 0, false, func(m jsonmessage.JSONMessage) {
		_ = json.Unmarshal(*m.Aux, &result) // The last of these messages names the image.
	})
	return result.ID, err
}

// Pull fetches an image from its registry.
func (b *Backend) Pull(ctx context.Context, name string) error {
	return b.PullAs(ctx, name, Login{})
}

// Import makes an image of a tar archive of a root file system.
func (b *Backend) Import(ctx context.Context, tag string, archive io.Reader) error {
	body, err := b.engine.ImageImport(ctx, image.ImportSource{Source: archive, SourceName: "-"}, tag, image.ImportOptions{})
	return follow(body, err)
}

// follow reads a stream of progress to its end, since that is where the engine reports a failure.
func follow(body io.ReadCloser, err error) error {
	if err != nil {
		return err
	}
	defer body.Close()
	return jsonmessage.DisplayJSONMessagesStream(body, io.Discard, 0, false, nil)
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
