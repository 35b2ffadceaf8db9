package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/executor/docker"
	"github.com/sandtrail/sandtrail/executor/microvm"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/imagestore"
	"github.com/sandtrail/sandtrail/internal/settings"
)

func listImagesCommand() *cobra.Command {
	command := &cobra.Command{Use: "list", Short: "List the images built for Sandtrail", Args: cobra.NoArgs}
	asJSON := command.Flags().Bool("json", false, "print one JSON object for each image")
	command.RunE = cli.Run(func(ctx context.Context, _ *settings.Settings, _ []string) error {
		return withEngine(ctx, func(engine *docker.Backend) error {
			images, err := engine.Images(ctx)
			if err != nil {
				return err
			}
			return cli.List(images, *asJSON, []string{"NAME", "DIGEST", "SIZE", "BUILT", "VERSION", "PACKAGES"}, func(i executor.Image) []string {
				return []string{
					cmp.Or(strings.Join(i.Names, ", "), "(replaced)"), fmt.Sprintf("%.19s", i.Digest),
					humanize.IBytes(uint64(i.Bytes)), i.Created.Format(time.DateOnly), i.Version, strings.Join(i.Packages, " "),
				}
			})
		})
	})
	return command
}

func pruneCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "prune [NAME...]",
		Short: "Remove the named images, or those that newer builds have replaced",
		Long: `Remove the named images, or else those that newer builds have replaced, and print what went.

A job that ran on a removed image cannot be run again with ` + "`audit rerun`" + `. An image in use stays.
The microVM disks of images that are gone go too.`,
	}
	dryRun := command.Flags().Bool("dry-run", false, "only print what would go")
	cache := command.Flags().Bool("cache", false, "also remove all that were built or pulled for repositories, by any fleet")
	command.RunE = cli.Run(func(ctx context.Context, s *settings.Settings, names []string) error {
		return withEngine(ctx, func(engine *docker.Backend) error {
			images, err := engine.Images(ctx)
			if err != nil {
				return err
			}
			for _, name := range names {
				digest, _ := engine.Resolve(ctx, name)
				if !slices.ContainsFunc(images, func(i executor.Image) bool { return i.Digest == digest }) {
					return fmt.Errorf("%s is not in `worker images list`", name)
				}
			}
			if !*dryRun {
				if err := withdrawImages(ctx, s, names); err != nil {
					return err
				}
			}
			if len(names) == 0 {
				for _, image := range slices.DeleteFunc(images, func(i executor.Image) bool { return len(i.Names) > 0 }) {
					names = append(names, image.Digest)
				}
			}
			if *cache {
				cached, err := cachedNames(ctx, engine)
				if names = append(names, cached...); err != nil {
					return err
				}
			}
			for _, name := range names {
				var refusal error
				if !*dryRun {
					refusal = engine.RemoveImage(ctx, name)
				}
				if err = errors.Join(err, refusal); refusal == nil {
					fmt.Println(name)
				}
			}
			if dir, noDir := s.MicroVMDir(); noDir == nil && !*dryRun {
				err = errors.Join(err, microvm.NewStore(dir, engine).Prune(ctx))
			}
			return err
		})
	})
	return command
}

// cachedNames lists the images that any fleet's workers have cached on this host.
func cachedNames(ctx context.Context, engine *docker.Backend) (names []string, err error) {
	digests, err := engine.Tagged(ctx, imagestore.CachePrefix+"*")
	for _, digest := range digests {
		image, _ := engine.Inspect(ctx, digest) // A worker may have removed it since.
		names = append(names, slices.DeleteFunc(image.Names, func(name string) bool { return !strings.HasPrefix(name, imagestore.CachePrefix) })...)
	}
	return names, err
}
