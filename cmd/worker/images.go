package main

import (
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/executor/docker"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/imagebuild"
	"github.com/sandtrail/sandtrail/internal/settings"
)

func imagesCommand() *cobra.Command {
	command := &cobra.Command{Use: "images", Short: "Build the runtime images"}
	build := &cobra.Command{
		Use:       "build [RUNTIME...]",
		Short:     "Build the images whose recipe has changed",
		ValidArgs: imagebuild.Names(),
	}
	quiet := build.Flags().BoolP("quiet", "q", false, "hide the engine's progress")
	build.RunE = cli.Run(func(ctx context.Context, s *settings.Settings, names []string) error {
		var progress io.Writer = os.Stderr
		if *quiet {
			progress = io.Discard
		}
		if len(names) == 0 {
			names = imagebuild.Names()
		}
		return buildImages(ctx, s, names, progress)
	})
	command.AddCommand(build)
	return command
}

func withBuilder(ctx context.Context, s *settings.Settings, progress io.Writer, action func(imagebuild.Builder) error) error {
	engine, err := docker.New(docker.Options{})
	if err != nil {
		return err
	}
	defer engine.Close(ctx)
	if err := engine.Check(ctx); err != nil {
		return err
	}
	return action(imagebuild.Builder{Engine: engine, Mirror: s.Images.Mirror, Messages: os.Stderr, Progress: progress})
}

func buildImages(ctx context.Context, s *settings.Settings, names []string, progress io.Writer) error {
	return withBuilder(ctx, s, progress, func(builder imagebuild.Builder) error {
		for _, name := range names {
			if err := builder.Ensure(ctx, name); err != nil {
				return err
			}
		}
		return nil
	})
}
