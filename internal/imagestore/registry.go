package imagestore

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/executor/docker"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// login returns the account that this host's Docker client has at the fleet's registry.
func (s *Store) login(ctx context.Context) (docker.Login, error) {
	repository, err := name.NewRepository(s.Registry)
	if err != nil {
		return docker.Login{}, err
	}
	authenticator, err := authn.Resolve(ctx, authn.DefaultKeychain, repository)
	if err != nil {
		return docker.Login{}, err
	}
	account, err := authn.Authorization(ctx, authenticator)
	if err != nil {
		return docker.Login{}, err
	}
	return docker.Login{Username: account.Username, Password: account.Password, IdentityToken: account.IdentityToken}, nil
}

// Has reports whether the fleet's registry has an image.
func (s *Store) Has(ctx context.Context, digest string) (bool, error) {
	if s.Registry == "" {
		return false, nil
	}
	found, err := s.DB.PublishedImages(ctx, digest)
	return len(found) > 0, err
}

// Publish pushes an image to the fleet's registry, if there is one and it lacks the image. Every worker will have it
// under the names.
func (s *Store) Publish(ctx context.Context, digest string, names ...string) error {
	if _, known := s.published.Load(digest); known || s.Registry == "" {
		return nil
	}
	has, err := s.Has(ctx, digest)
	if err == nil && (!has || len(names) > 0) {
		err = s.push(ctx, digest, names)
	}
	if err != nil {
		return fmt.Errorf("push %s to %s: %w", digest, s.Registry, err)
	}
	s.published.Store(digest, true)
	return nil
}

func (s *Store) push(ctx context.Context, digest string, names []string) error {
	image, err := s.Engine.Inspect(ctx, digest)
	if err != nil {
		return err
	}
	published := store.PublishedImage{Digest: digest, Names: names, Created: image.Created}
	if build, err := job.ParseID(image.Labels[buildLabel]); err == nil && image.Labels[docker.CacheLabel] != "" {
		published.Build = &build
	}
	// Removing its last name would delete the image.
	if len(image.Names) == 0 {
		err = s.Engine.Tag(ctx, digest, s.cacheName(tagOf(digest)))
	}
	target := s.Registry + ":" + tagOf(digest)
	login, loginErr := s.login(ctx)
	if err := errors.Join(err, loginErr, s.Engine.Tag(ctx, digest, target)); err != nil {
		return err
	}
	published.ManifestDigest, err = s.Engine.Push(ctx, target, login)
	if _ = s.Engine.RemoveImage(context.WithoutCancel(ctx), target); err != nil { // Another push may have removed the name.
		return err
	}
	return s.DB.PublishImage(ctx, published)
}

// fetch pulls a published image into the cache.
func (s *Store) fetch(ctx context.Context, digest string) error {
	found, err := s.DB.PublishedImages(ctx, digest)
	if err != nil {
		return err
	} else if len(found) == 0 {
		return executor.ErrNoImage
	}
	return s.pull(ctx, found[0], s.cacheName(tagOf(digest)))
}

// pull gives the image a name only if it is the one that was published, whatever the registry and the database say.
func (s *Store) pull(ctx context.Context, image store.PublishedImage, as string) error {
	login, err := s.login(ctx)
	if err == nil {
		err = s.Engine.PullAs(ctx, s.Registry+"@"+image.ManifestDigest, login)
	}
	if err == nil {
		err = s.Engine.Tag(ctx, image.Digest, as)
	}
	if err != nil {
		return fmt.Errorf("pull %s from %s: %w", image.Digest, s.Registry, err)
	}
	return nil
}

// PullBaked pulls each image that was published with a name, unless this host's of that name is newer. It reports whether
// it pulled any.
func (s *Store) PullBaked(ctx context.Context) (changed bool, err error) {
	named, err := s.DB.NamedImages(ctx)
	settled := map[string]bool{}
	for _, image := range named {
		for _, as := range image.Names {
			if settled[as] {
				continue
			}
			settled[as] = true
			if own, _ := s.Engine.Inspect(ctx, as); own.Digest != image.Digest && own.Created.Before(image.Created) {
				changed, err = true, errors.Join(err, s.pull(ctx, image, as))
			}
		}
	}
	return changed, err
}

// deleteErased deletes from the fleet's registry the images of builds that have been erased.
func (s *Store) deleteErased(ctx context.Context) error {
	erased, err := s.DB.ErasedImages(ctx)
	for _, image := range erased {
		manifest, failure := name.NewDigest(s.Registry + "@" + image.ManifestDigest)
		if failure == nil {
			failure = remote.Delete(manifest, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
		}
		if refusal, ok := errors.AsType[*transport.Error](failure); failure == nil || ok && refusal.StatusCode == http.StatusNotFound {
			failure = s.DB.WithdrawImage(ctx, image.Digest)
		}
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("delete the erased image %s from %s: %w", image.Digest, s.Registry, failure))
		}
	}
	return err
}
