package docker

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"sync"
	"time"

	"github.com/google/renameio/v2"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/singleflight"
)

const (
	exportTimeout   = 30 * time.Minute
	maxManifestSize = 1 << 20
)

var (
	// manifests has an oci.Manifest for each id of the containerd store's. An id is a hash, so none goes out of date.
	manifests sync.Map
	exports   singleflight.Group
)

// LayerBlobs describes an image's layers as the containerd store holds them. With the classic store it returns nil.
func (b *Backend) LayerBlobs(ctx context.Context, digest string) ([]oci.Descriptor, error) {
	if c, err := b.configured(ctx); err != nil || !c.containerdStore {
		return nil, err
	}
	id, err := b.reference(ctx, digest)
	if err != nil {
		return nil, err
	}
	manifest, err := b.manifest(ctx, id)
	return manifest.Layers, err
}

// manifest returns that of an image in the containerd store. The engine shows one only in an export of the whole image, so
// it is saved in the user's cache, and the export goes on even if ctx ends.
func (b *Backend) manifest(ctx context.Context, id string) (oci.Manifest, error) {
	if manifest, err := savedManifest(id); err == nil {
		return manifest, nil
	}
	select {
	case <-ctx.Done():
		return oci.Manifest{}, ctx.Err()
	case export := <-exports.DoChan(id, func() (any, error) { return nil, b.saveManifest(context.WithoutCancel(ctx), id) }):
		if export.Err != nil {
			return oci.Manifest{}, fmt.Errorf("read the manifest of %s: %w", id, export.Err)
		}
	}
	return savedManifest(id)
}

func manifestFile(id string) (string, error) {
	cache, err := os.UserCacheDir()
	return filepath.Join(cache, "sandtrail", "manifests", filepath.Base(id)), err
}

func savedManifest(id string) (manifest oci.Manifest, err error) {
	known, _ := manifests.Load(id)
	if manifest, ok := known.(oci.Manifest); ok {
		return manifest, nil
	}
	file, err := manifestFile(id)
	if err != nil {
		return manifest, err
	}
	text, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(text, &manifest)
	}
	if err == nil {
		manifests.Store(id, manifest)
	}
	return manifest, err
}

func (b *Backend) saveManifest(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, exportTimeout)
	defer cancel()
	export, err := b.engine.ImageSave(ctx, []string{id})
	if err != nil {
		return err
	}
	defer export.Close()
	manifest, err := findManifest(tar.NewReader(export))
	if err != nil {
		return err
	}
	manifests.Store(id, manifest)
	if file, err := manifestFile(id); err == nil && os.MkdirAll(filepath.Dir(file), 0o700) == nil {
		text, _ := json.Marshal(manifest)
		_ = renameio.WriteFile(file, text, 0o600) // Without it, the next process exports the image again.
	}
	return nil
}

// findManifest reads an export of one image. That may hold several platforms, of which manifest.json names the engine's.
func findManifest(export *tar.Reader) (oci.Manifest, error) {
	var chosen []struct{ Config string }
	byConfig := map[string]oci.Manifest{}
	for {
		header, err := export.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return oci.Manifest{}, err
		}
		var manifest oci.Manifest
		content := json.NewDecoder(io.LimitReader(export, maxManifestSize))
		if header.Name == "manifest.json" {
			if err := content.Decode(&chosen); err != nil {
				return manifest, err
			}
		} else if content.Decode(&manifest) == nil && digestPattern.MatchString(manifest.Config.Digest.String()) {
			byConfig[manifest.Config.Digest.Encoded()] = oci.Manifest{Config: manifest.Config, Layers: manifest.Layers}
		}
	}
	for _, image := range chosen {
		if manifest, found := byConfig[path.Base(image.Config)]; found {
			return manifest, nil
		}
	}
	return oci.Manifest{}, errors.New("the engine has none for its own platform")
}
