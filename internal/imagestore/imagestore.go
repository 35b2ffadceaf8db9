// Package imagestore keeps the images that a host has for repositories, within a budget, and exchanges images with the
// fleet's registry.
package imagestore

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/executor/docker"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// A cached image has these labels, beside docker.CacheLabel.
const (
	buildLabel = "sandtrail.build"
	// bytesLabel has the size of the layers that its build added.
	bytesLabel = "sandtrail.bytes"
)

// CachePrefix starts the names of cached images. The id of their fleet follows it.
const CachePrefix = "sandtrail-cache/"

// Image is one that the engine has.
type Image = docker.ImageConfig

// Options configure a Store.
type Options struct {
	Engine *docker.Backend
	DB     *store.Store
	Fleet  job.ID
	// Registry, if set, is the repository that the fleet's workers share, as HOST/PATH.
	Registry string
	// Budget bounds the cached images of the fleet on this host.
	Budget job.Size
}

// Store is safe for concurrent use.
type Store struct {
	Options
	// pulled has the names that were pulled from other registries.
	pulled *lru.Cache[string, pulledName]
	// pulling is held to pull an image, so that jobs which need the same one fetch it once.
	pulling chan struct{}
	// published has the digests that are known to be in the fleet's registry.
	published sync.Map
	// used has the time of each cached image's last use here, since the containerd store does not note that a name was given again.
	used *lru.Cache[string, time.Time]
}

// New contacts nothing.
func New(options Options) *Store {
	pulled, _ := lru.New[string, pulledName](1024) // It fails only for a size of 0.
	used, _ := lru.New[string, time.Time](4096)
	return &Store{Options: options, pulled: pulled, used: used, pulling: make(chan struct{}, 1)}
}

// cacheName returns an image's name in the cache. The engine notes when a name was last given, which stands for the
// image's last use, and so outlasts this process.
func (s *Store) cacheName(tag string) string { return s.cacheRepository() + ":" + tag }

func (s *Store) cacheRepository() string { return CachePrefix + s.Fleet.String() }

func (s *Store) isCacheName(name string) bool {
	return strings.HasPrefix(name, s.cacheRepository()+":")
}

func tagOf(digest string) string { return strings.Replace(digest, ":", "-", 1) }

// Named returns an image of the operator's. One that was built or pulled for a repository is executor.ErrNoImage, since
// it may be another tenant's.
func (s *Store) Named(ctx context.Context, name string) (Image, error) {
	image, err := s.Engine.Inspect(ctx, name)
	if err == nil && image.Labels[docker.CacheLabel] != "" {
		return Image{}, executor.ErrNoImage
	}
	return image, err
}

// Use returns any image by its digest, from the fleet's registry if need be, and notes its use.
func (s *Store) Use(ctx context.Context, digest string) (Image, error) {
	image, err := s.Engine.Inspect(ctx, digest)
	if errors.Is(err, executor.ErrNoImage) && s.Registry != "" {
		if err = s.fetch(ctx, digest); err == nil {
			image, err = s.Engine.Inspect(ctx, digest)
		}
	}
	s.used.Add(digest, time.Now())
	for _, name := range image.Names {
		if s.isCacheName(name) && time.Since(image.Tagged) > time.Second {
			return image, s.Engine.Tag(ctx, digest, name)
		}
	}
	return image, err
}

func (s *Store) lockPulls(ctx context.Context) (unlock func(), err error) {
	select {
	case s.pulling <- struct{}{}:
		return func() { <-s.pulling }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
