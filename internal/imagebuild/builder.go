// Package imagebuild makes the runtime images from their recipes.
package imagebuild

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/executor/docker"
)

const (
	recipeLabel = "sandtrail.recipe"
	// versionFile is where a recipe leaves the name and version of its language.
	versionFile = "/etc/image-version"
)

// Builder builds images on one engine.
type Builder struct {
	Engine *docker.Backend
	// Mirror is the Debian mirror for a base that cannot be pulled. Empty means mmdebstrap's own choice.
	Mirror string
	// Indexes holds the variables that tell installers where packages are. Without one they use their defaults.
	Indexes map[string]string
	// Messages gets a line for each step, and Progress the engine's full output.
	Messages, Progress io.Writer
}

// NeedsBuild reports whether an image has a recipe, and the engine lacks its current build.
func (b Builder) NeedsBuild(ctx context.Context, image string) (bool, error) {
	name, ours := RecipeOf(image)
	if !ours {
		return false, nil
	}
	current, err := b.Current(ctx, name)
	return !current, err
}

// Build is Ensure for an image's name. It leaves alone an image that has no recipe.
func (b Builder) Build(ctx context.Context, image string) error {
	if name, ours := RecipeOf(image); ours {
		return b.Ensure(ctx, name)
	}
	return nil
}

// Ensure builds the named recipe and the recipes that it is based on, unless their hashes are unchanged.
func (b Builder) Ensure(ctx context.Context, name string) error {
	r, err := readRecipe(name)
	if err != nil {
		return err
	}
	if current, err := b.Current(ctx, name); err != nil || current {
		return err
	}
	for _, parent := range r.parents {
		if err := b.Ensure(ctx, parent); err != nil {
			return err
		}
	}
	if r.base != "" && !strings.HasPrefix(r.base, prefix) {
		if r.base, err = b.ensureDebian(ctx, r.base); err != nil {
			return err
		}
	}
	build := docker.Build{Tag: prefix + name, Files: r.files, Labels: map[string]string{recipeLabel: r.hash}, VersionFile: versionFile}
	return b.build(ctx, build, r.base)
}

// Current reports whether the engine has the image of the recipe as it is now.
func (b Builder) Current(ctx context.Context, name string) (bool, error) {
	r, err := readRecipe(name)
	if err != nil {
		return false, err
	}
	labels, err := b.Engine.Labels(ctx, prefix+name)
	if errors.Is(err, executor.ErrNoImage) {
		return false, nil
	}
	return labels[recipeLabel] == r.hash, err
}

func (b Builder) build(ctx context.Context, build docker.Build, base string) error {
	build.Files[hostCA], build.Args = HostCertificates(), map[string]string{"BASE": base}
	maps.Copy(build.Args, b.Indexes)
	fmt.Fprintf(b.Messages, "building %s\n", build.Tag)
	var log bytes.Buffer
	if err := b.Engine.Build(ctx, build, io.MultiWriter(&log, b.Progress)); err != nil {
		return fmt.Errorf("build %s: %w\n%s", build.Tag, err, log.Bytes()[max(log.Len()-2000, 0):])
	}
	return nil
}
