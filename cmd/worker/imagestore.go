package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/sandtrail/sandtrail/executor/docker"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/imagestore"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// openImageStore returns nil if the worker's backends have no images.
func openImageStore(s *settings.Settings, db *store.Store, fleet job.ID) (_ *imagestore.Store, done func(), err error) {
	if !s.UsesImages() {
		return nil, func() {}, nil
	}
	engine, err := docker.New(docker.Options{})
	if err != nil {
		return nil, nil, err
	}
	images := imagestore.New(imagestore.Options{Engine: engine, DB: db, Fleet: fleet, Registry: s.Images.Registry, Budget: s.Images.Budget})
	return images, func() { _ = engine.Close(context.Background()) }, nil
}

// withRegistry calls action for each of some images, if the fleet shares a registry.
func withRegistry(ctx context.Context, s *settings.Settings, names []string, action func(*imagestore.Store, imagestore.Image) error) error {
	if s.Images.Registry == "" || len(names) == 0 {
		return nil
	} else if err := s.RequireFleet(); err != nil {
		return fmt.Errorf("images.registry is set, and %w", err)
	}
	db, q, err := openFleet(ctx, s)
	if err != nil {
		return err
	}
	defer db.Close()
	defer q.Close()
	fleet, err := db.Fleet(ctx)
	if err != nil {
		return err
	}
	return withEngine(ctx, func(engine *docker.Backend) error {
		images := imagestore.New(imagestore.Options{Engine: engine, DB: db, Fleet: fleet, Registry: s.Images.Registry})
		for _, name := range names {
			if image, err := images.Named(ctx, name); err != nil {
				return err
			} else if err := action(images, image); err != nil {
				return err
			}
		}
		return nil
	})
}

// publishImage has every worker of the fleet pull an image.
func publishImage(ctx context.Context, s *settings.Settings, name string) error {
	return withRegistry(ctx, s, []string{name}, func(images *imagestore.Store, image imagestore.Image) error {
		cli.Notify("pushing %s to %s", name, images.Registry)
		return images.Publish(ctx, image.Digest, image.Names...)
	})
}

// withdrawImages keeps the fleet's workers from pulling some images again.
func withdrawImages(ctx context.Context, s *settings.Settings, names []string) error {
	return withRegistry(ctx, s, names, func(images *imagestore.Store, image imagestore.Image) (err error) {
		for _, name := range image.Names {
			err = errors.Join(err, images.DB.WithdrawImage(ctx, name))
		}
		return err
	})
}
