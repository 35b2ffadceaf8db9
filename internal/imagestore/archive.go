package imagestore

import (
	"archive/tar"
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"slices"

	"github.com/distribution/reference"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

// writeArchive writes an image for `docker load` with only its top layer, since the engine has the others. The classic
// store finds those by the configuration. The containerd store needs an OCI layout that describes them, as beneath does.
func writeArchive(to io.Writer, name string, config v1.ConfigFile, beneath []oci.Descriptor, top io.Reader, size int64) error {
	files, layers := map[string][]byte{}, config.RootFS.DiffIDs
	addBlob := func(mediaType string, content []byte) oci.Descriptor {
		blob := oci.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(content), Size: int64(len(content))}
		files[blobPath(blob)] = content
		return blob
	}
	configBlob := addBlob(oci.MediaTypeImageConfig, encode(config))
	topBlob := oci.Descriptor{MediaType: oci.MediaTypeImageLayer, Digest: digest.Digest(layers[len(layers)-1].String()), Size: size}
	// The classic store opens only the layers that it lacks.
	files["manifest.json"] = encode(tarball.Manifest{{
		Config: blobPath(configBlob), RepoTags: []string{name}, Layers: slices.Repeat([]string{blobPath(topBlob)}, len(layers)),
	}})
	if beneath != nil {
		qualified, err := reference.ParseNormalizedNamed(name)
		if err != nil {
			return err
		}
		version := specs.Versioned{SchemaVersion: 2}
		manifest := addBlob(oci.MediaTypeImageManifest, encode(oci.Manifest{
			Versioned: version, MediaType: oci.MediaTypeImageManifest, Config: configBlob, Layers: append(slices.Clip(beneath), topBlob),
		}))
		manifest.Annotations = map[string]string{"io.containerd.image.name": qualified.String()}
		files[oci.ImageIndexFile] = encode(oci.Index{Versioned: version, MediaType: oci.MediaTypeImageIndex, Manifests: []oci.Descriptor{manifest}})
		files[oci.ImageLayoutFile] = encode(oci.ImageLayout{Version: oci.ImageLayoutVersion})
	}
	out := tar.NewWriter(to)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		err := out.WriteHeader(&tar.Header{Name: path, Mode: 0o644, Size: int64(len(files[path]))})
		if _, writeErr := out.Write(files[path]); err != nil || writeErr != nil {
			return cmp.Or(err, writeErr)
		}
	}
	if err := out.WriteHeader(&tar.Header{Name: blobPath(topBlob), Mode: 0o644, Size: size}); err != nil {
		return err
	}
	_, err := io.Copy(out, top)
	return cmp.Or(err, out.Close())
}

func blobPath(blob oci.Descriptor) string {
	return oci.ImageBlobsDir + "/sha256/" + blob.Digest.Encoded()
}

func encode[T v1.ConfigFile | tarball.Manifest | oci.Manifest | oci.Index | oci.ImageLayout](value T) []byte {
	text, _ := json.Marshal(value) // All of these can be encoded.
	return text
}
