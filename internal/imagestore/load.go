package imagestore

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/executor/docker"
	"github.com/sandtrail/sandtrail/job"
)

// Layer is an uncompressed tar archive, with its hex SHA-256.
type Layer struct {
	executor.Content
	SHA256 string
}

// cacheLabels replaces the labels that Sandtrail reads, which an untrusted image must not choose.
func (s *Store) cacheLabels(given map[string]string) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, given)
	maps.DeleteFunc(labels, func(name, _ string) bool { return strings.HasPrefix(name, "sandtrail.") })
	labels[docker.CacheLabel] = s.Fleet.String()
	return labels
}

// Add makes an image of base's layers and one more. Of config it takes the variables, user, folder, shell and labels.
func (s *Store) Add(ctx context.Context, build job.ID, base, config Image, layer Layer) (Image, error) {
	labels, own := s.cacheLabels(config.Labels), layer.Size()
	if base.Labels[buildLabel] == build.String() { // An earlier stage's image goes when the build ends.
		earlier, _ := strconv.ParseInt(base.Labels[bytesLabel], 10, 64)
		own += earlier
	}
	labels[buildLabel], labels[bytesLabel] = build.String(), strconv.FormatInt(own, 10)
	file := v1.ConfigFile{
		Architecture: runtime.GOARCH, OS: "linux", Created: v1.Time{Time: time.Now()}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Env: config.Env, User: config.User, WorkingDir: config.WorkingDir, Shell: config.Shell, Labels: labels},
	}
	name := s.cacheName("build-" + job.NewID().String())
	for _, digest := range append(slices.Clip(base.Layers), "sha256:"+layer.SHA256) {
		hash, err := v1.NewHash(digest)
		if err != nil {
			return Image{}, err
		}
		file.RootFS.DiffIDs = append(file.RootFS.DiffIDs, hash)
	}
	beneath, err := s.Engine.LayerBlobs(ctx, base.Digest)
	if err != nil {
		return Image{}, err
	}
	content, err := layer.Open(ctx)
	if err != nil {
		return Image{}, err
	}
	defer content.Close()
	return s.load(ctx, name, func(to io.Writer) error { return writeArchive(to, name, file, beneath, content, layer.Size()) })
}

// load gives the engine the archive that write writes, and returns the image with that name.
func (s *Store) load(ctx context.Context, name string, write func(io.Writer) error) (Image, error) {
	reader, writer := io.Pipe()
	written := make(chan error)
	go func() {
		err := write(writer)
		writer.CloseWithError(err)
		written <- err
	}()
	err := s.Engine.Load(ctx, reader)
	reader.CloseWithError(err)
	if err = cmp.Or(<-written, err); err != nil {
		return Image{}, fmt.Errorf("load an image: %w", err)
	}
	return s.Engine.Inspect(ctx, name)
}
