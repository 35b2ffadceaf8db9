package imagestore

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/executor/docker"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// grace is how long after its use an image stays whatever the budget, so that the box which needs it can start.
const grace = 5 * time.Second

// cached is an image in the cache.
type cached struct {
	Image
	// bytes leaves out the layers of a build's base.
	bytes int64
	// build is zero for an image that no build made.
	build job.ID
}

// Collect removes the images whose builds were erased or failed, and then the least recently used until the rest fit the
// budget. One that a box uses stays.
func (s *Store) Collect(ctx context.Context) error {
	all, err := s.list(ctx)
	if err != nil {
		return err
	}
	var ids []job.ID
	for _, image := range all {
		ids = append(ids, image.build)
	}
	builds, err := s.DB.BuildsAmong(ctx, ids)
	if err != nil {
		return err
	}
	for _, image := range victims(all, builds, int64(s.Budget), time.Now()) {
		s.remove(ctx, image.Image)
	}
	if s.Registry == "" {
		return nil
	}
	return s.deleteErased(ctx)
}

// list returns the most recently used first.
func (s *Store) list(ctx context.Context) (all []cached, err error) {
	digests, err := s.Engine.Tagged(ctx, s.cacheRepository())
	if err != nil {
		return nil, err
	}
	for _, digest := range digests {
		image, err := s.Engine.Inspect(ctx, digest)
		if errors.Is(err, executor.ErrNoImage) {
			continue
		} else if err != nil {
			return nil, err
		}
		if used, _ := s.used.Peek(digest); used.After(image.Tagged) {
			image.Tagged = used
		}
		c := cached{Image: image, bytes: image.Bytes}
		if build, err := job.ParseID(image.Labels[buildLabel]); err == nil && image.Labels[docker.CacheLabel] != "" {
			c.build = build
			c.bytes, _ = strconv.ParseInt(image.Labels[bytesLabel], 10, 64)
		}
		all = append(all, c)
	}
	slices.SortFunc(all, func(a, b cached) int { return b.Tagged.Compare(a.Tagged) })
	return all, nil
}

// victims chooses among images that are in order of use, newest first.
func victims(all []cached, builds []store.Build, budget int64, now time.Time) (chosen []cached) {
	for _, image := range all {
		at := slices.IndexFunc(builds, func(b store.Build) bool { return b.Job == image.build })
		building := at >= 0 && builds[at].Running
		useless := !image.build.IsZero() && !building && (at < 0 || builds[at].ImageDigest != image.Digest)
		if !useless {
			budget -= image.bytes
		}
		if useless || budget < 0 && !building && now.Sub(image.Tagged) > grace {
			chosen = append(chosen, image)
		}
	}
	return chosen
}

// remove takes an image out of the cache, unless a box uses it. One with a name of the operator's keeps that.
func (s *Store) remove(ctx context.Context, image Image) {
	if image.Labels[docker.CacheLabel] != "" || !slices.ContainsFunc(image.Names, func(name string) bool { return !s.isCacheName(name) }) {
		_ = s.Engine.DeleteImage(ctx, image.Digest) // The next collection tries again.
		return
	}
	for _, name := range image.Names {
		if s.isCacheName(name) {
			_ = s.Engine.RemoveImage(ctx, name)
		}
	}
}
