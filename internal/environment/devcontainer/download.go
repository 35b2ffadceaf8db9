package devcontainer

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/maypok86/otter/v2"

	"github.com/sandtrail/sandtrail/internal/environment/plan"
)

const (
	// maxFeatureSize bounds a feature's archive, with and without compression.
	maxFeatureSize = 4 << 20
	cacheSize      = 64 << 20
	// cacheLifetime is how long a reference is taken to stand for the same archive.
	cacheLifetime = time.Hour
)

// Cache keeps the features that were downloaded lately. It is safe for concurrent use.
type Cache struct {
	archives *otter.Cache[cacheKey, []byte]
}

type cacheKey struct{ tenant, reference string }

// NewCache returns an empty Cache.
func NewCache() Cache {
	return Cache{otter.Must(&otter.Options[cacheKey, []byte]{
		MaximumWeight: cacheSize, Weigher: func(_ cacheKey, archive []byte) uint32 { return uint32(len(archive)) },
		ExpiryCalculator: otter.ExpiryWriting[cacheKey, []byte](cacheLifetime),
	})}
}

// Downloads gets one job's features.
type Downloads struct {
	Cache   Cache
	Tenant  string
	Connect plan.Connector
}

// get returns the text of a feature's devcontainer-feature.json, and all of its files.
func (d Downloads) get(ctx context.Context, reference string) (text string, files *plan.Input, err error) {
	key := cacheKey{d.Tenant, reference}
	archive, cached := d.Cache.archives.GetIfPresent(key)
	if !cached {
		if archive, err = d.download(ctx, reference); err != nil {
			return "", nil, err
		}
		d.Cache.archives.Set(key, archive)
	}
	for in := tar.NewReader(bytes.NewReader(archive)); ; {
		header, err := in.Next()
		if err != nil {
			return "", nil, fmt.Errorf("it is not a tar archive with a %s", featureFile)
		} else if path.Clean(header.Name) != featureFile {
			continue
		}
		if text, err = plan.DecodeText(featureFile, in); err != nil {
			return "", nil, err
		}
		files, err = plan.Packed(ctx, func(to io.Writer) error {
			_, err := to.Write(archive)
			return err
		})
		return text, files, err
	}
}

// download returns a feature's tar archive.
func (d Downloads) download(ctx context.Context, reference string) ([]byte, error) {
	open := d.fromRegistry
	if strings.HasPrefix(reference, "https://") {
		open = d.fromURL
	}
	content, err := open(ctx, reference)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	archive, err := readBounded(content)
	if unzipped, notZipped := gzip.NewReader(bytes.NewReader(archive)); err == nil && notZipped == nil {
		return readBounded(unzipped)
	}
	return archive, err
}

func readBounded(content io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(content, maxFeatureSize+1))
	if len(data) > maxFeatureSize {
		return nil, fmt.Errorf("it is larger than %d MiB", maxFeatureSize>>20)
	}
	return data, err
}

func (d Downloads) fromURL(ctx context.Context, address string) (io.ReadCloser, error) {
	return plan.Download(ctx, d.Connect, address)
}

func (d Downloads) fromRegistry(ctx context.Context, reference string) (io.ReadCloser, error) {
	parsed, err := name.ParseReference(strings.ToLower(reference), name.WithDefaultRegistry(""))
	if err != nil || parsed.Context().RegistryStr() == "" {
		return nil, errors.New("it must be given as REGISTRY/PATH:VERSION, as an https:// address, or as a folder that starts with ./")
	}
	transport, err := d.Connect(parsed.Context().RegistryStr())
	if err != nil {
		return nil, err
	}
	artifact, err := remote.Image(parsed, remote.WithContext(ctx), remote.WithTransport(transport))
	if err != nil {
		return nil, err
	}
	layers, err := artifact.Layers()
	if err != nil || len(layers) == 0 {
		return nil, errors.Join(errors.New("the registry has no archive for it"), err)
	}
	return layers[0].Compressed()
}
