package main

import (
	"context"
	"errors"
	"slices"

	"github.com/sandtrail/sandtrail/executor/docker"
	"github.com/sandtrail/sandtrail/internal/imagestore"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// openImageStore returns nil if the worker's backends have no images.
func openImageStore(s *settings.Settings, db *store.Store, fleet job.ID) (_ *imagestore.Store, done func(), err error) {
	if slices.Equal(s.Backends(), []settings.Backend{settings.Bubblewrap}) {
		return nil, func() {}, nil
	}
	engine, err := docker.New(docker.Options{})
	if err != nil {
		return nil, nil, err
	}
	images := imagestore.New(imagestore.Options{Engine: engine, DB: db, Fleet: fleet, Registry: s.Images.Registry, Budget: s.Images.Budget})
	return images, func() { _ = engine.Close(context.Background()) }, nil
}

// withdrawImages keeps the fleet's workers from pulling some names again, if they share a registry.
func withdrawImages(ctx context.Context, s *settings.Settings, engine *docker.Backend, names []string) error {
	if s.Images.Registry == "" || len(names) == 0 {
		return nil
	} else if err := s.RequireFleet(); err != nil {
		return err
	}
	db, q, err := openFleet(ctx, s)
	if err != nil {
		return err
	}
	defer db.Close()
	defer q.Close()
	for _, name := range names {
		image, _ := engine.Inspect(ctx, name) // The caller has found it.
		for _, full := range image.Names {
			err = errors.Join(err, db.WithdrawImage(ctx, full))
		}
	}
	return err
}
