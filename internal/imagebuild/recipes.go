// Package imagebuild makes the runtime images from their recipes.
package imagebuild

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/executor/docker"
	"github.com/sandtrail/sandtrail/images"
)

const (
	prefix      = "sandtrail/"
	recipeLabel = "sandtrail.recipe"
)

var baseArgument = regexp.MustCompile(`(?m)^ARG BASE=(\S+)`)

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

// Names lists the recipes.
func Names() []string {
	entries, _ := fs.ReadDir(images.Recipes, ".")
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names
}

// RecipeOf returns the name of the recipe that makes an image, if one does.
func RecipeOf(image string) (string, bool) {
	name, ours := strings.CutPrefix(image, prefix)
	return name, ours && slices.Contains(Names(), name)
}

// Ensure builds the named recipe and the recipes that it is based on, unless their hashes are unchanged.
func (b Builder) Ensure(ctx context.Context, name string) error {
	dockerfile, base, hash, err := readRecipe(name)
	if err != nil {
		return err
	}
	if current, err := b.Current(ctx, name); err != nil || current {
		return err
	}
	if parent, ours := strings.CutPrefix(base, prefix); ours {
		err = b.Ensure(ctx, parent)
	} else {
		base, err = b.ensureDebian(ctx, base)
	}
	if err != nil {
		return err
	}
	return b.build(ctx, prefix+name, base, map[string][]byte{"Dockerfile": dockerfile}, map[string]string{recipeLabel: hash})
}

// Current reports whether the engine has the image of the recipe as it is now.
func (b Builder) Current(ctx context.Context, name string) (bool, error) {
	_, _, hash, err := readRecipe(name)
	if err != nil {
		return false, err
	}
	labels, err := b.Engine.Labels(ctx, prefix+name)
	if errors.Is(err, executor.ErrNoImage) {
		return false, nil
	}
	return labels[recipeLabel] == hash, err
}

func (b Builder) build(ctx context.Context, tag, base string, files map[string][]byte, labels map[string]string) error {
	files[hostCA] = HostCertificates()
	build := docker.Build{Tag: tag, Files: files, Labels: labels, Args: map[string]string{"BASE": base}}
	maps.Copy(build.Args, b.Indexes)
	fmt.Fprintf(b.Messages, "building %s\n", build.Tag)
	var log bytes.Buffer
	if err := b.Engine.Build(ctx, build, io.MultiWriter(&log, b.Progress)); err != nil {
		return fmt.Errorf("build %s: %w\n%s", build.Tag, err, log.Bytes()[max(log.Len()-2000, 0):])
	}
	return nil
}

// readRecipe returns a recipe's Dockerfile, its base image, and a hash that also covers the recipes that it is based
// on.
func readRecipe(name string) (dockerfile []byte, base, hash string, err error) {
	dockerfile, err = fs.ReadFile(images.Recipes, name+"/Dockerfile")
	if err != nil {
		return nil, "", "", fmt.Errorf("there is no recipe %q; there are %s", name, strings.Join(Names(), ", "))
	}
	base = string(baseArgument.FindSubmatch(dockerfile)[1])
	if parent, ours := strings.CutPrefix(base, prefix); ours {
		if _, _, hash, err = readRecipe(parent); err != nil {
			return nil, "", "", err
		}
	}
	return dockerfile, base, fmt.Sprintf("%x", sha256.Sum256(slices.Concat(dockerfile, []byte(hash)))), nil
}
