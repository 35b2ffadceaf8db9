package imagestore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sandtrail/sandtrail/executor"
)

// tagLifetime is how long a name in another registry is taken to stand for the same image.
const tagLifetime = time.Hour

type pulledName struct {
	digest string
	at     time.Time
}

// Pull returns an image of any registry's. It connects only through what connect returns for the registry, and logs in as this host's Docker client
// would. The engine gets the image under a name of the cache's, so it replaces none of the operator's.
func (s *Store) Pull(ctx context.Context, image string, connect func(host string) (http.RoundTripper, error)) (Image, error) {
	if known, found := s.pulled.Get(image); found && time.Since(known.at) < tagLifetime {
		if cached, err := s.Use(ctx, known.digest); !errors.Is(err, executor.ErrNoImage) {
			return cached, err
		}
	}
	reference, err := name.ParseReference(image)
	if err != nil {
		return Image{}, err
	}
	transport, err := connect(reference.Context().RegistryStr())
	if err != nil {
		return Image{}, err
	}
	source, err := remote.Image(reference, remote.WithContext(ctx), remote.WithTransport(transport), remote.WithAuthFromKeychain(authn.DefaultKeychain),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
	if err != nil {
		return Image{}, err
	}
	pulled, err := s.copyIn(ctx, source)
	if err == nil {
		s.pulled.Add(image, pulledName{pulled.Digest, time.Now()})
	}
	return pulled, err
}

func (s *Store) copyIn(ctx context.Context, source v1.Image) (Image, error) {
	digest, err := source.Digest()
	if err != nil {
		return Image{}, err
	}
	unlock, err := s.lockPulls(ctx)
	if err != nil {
		return Image{}, err
	}
	defer unlock()
	cached := s.cacheName("pulled-" + digest.Hex)
	if image, err := s.Engine.Inspect(ctx, cached); !errors.Is(err, executor.ErrNoImage) {
		s.used.Add(image.Digest, time.Now())
		return image, errors.Join(err, s.Engine.Tag(ctx, cached, cached))
	}
	file, err := source.ConfigFile()
	if err != nil {
		return Image{}, err
	} else if file.Architecture != runtime.GOARCH || file.OS != "linux" {
		return Image{}, fmt.Errorf("it is for %.20s/%.20s, and this host is linux/%s", file.OS, file.Architecture, runtime.GOARCH)
	}
	config := file.Config
	config.Labels = s.cacheLabels(config.Labels)
	labelled, err := mutate.Config(source, config)
	tag, tagErr := name.NewTag(cached)
	if err = errors.Join(err, tagErr); err != nil {
		return Image{}, err
	}
	return s.load(ctx, cached, func(to io.Writer) error { return tarball.Write(tag, labelled, to) })
}
