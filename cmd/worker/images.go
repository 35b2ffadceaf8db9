package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/executor/docker"
	"github.com/sandtrail/sandtrail/executor/microvm"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/imagebuild"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/internal/worker"
	"github.com/sandtrail/sandtrail/job"
)

// miseRecipe makes the image from which repositories' toolchains are installed. No runtime has it.
const miseRecipe = "mise"

func imagesCommand() *cobra.Command {
	command := &cobra.Command{Use: "images", Short: "Build, list and prune this host's images"}
	command.AddCommand(buildCommand(), listImagesCommand(), pruneCommand())
	return command
}

func buildCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "build [RUNTIME...]",
		Short: "Build the runtimes' images, or bake a new one from one of them",
		Long: `Build the images of the named runtimes, unless their recipes are unchanged. With no names, build those of all
runtimes but the optional ones, which --all adds, and mise, which installs repositories' toolchains. The name microvm
adds QEMU, a kernel and an initramfs for that backend, and a disk of each named runtime's image. So does having that backend in the settings.

With --tag, bake packages and scripts into a new image on top of one runtime's. A job can name it as its
image; a job that asks for packages which it holds gets it unasked. With the setting images.registry, every worker gets it.`,
		Example:   "  worker images build python --tag sandtrail/science --package numpy==2.2.0 --package pandas",
		ValidArgs: append(slices.Sorted(maps.Keys(executor.BuiltinRuntimes())), microvm.Name, miseRecipe),
	}
	var bake imagebuild.Bake
	flags := command.Flags()
	quiet := flags.BoolP("quiet", "q", false, "hide the engine's progress")
	all := flags.Bool("all", false, "build the optional runtimes too, which takes several gigabytes")
	flags.StringVar(&bake.Tag, "tag", "", "the new image's `name`")
	flags.StringArrayVar(&bake.Contents.Packages, "package", nil, "a `package` for the runtime's installer; can be repeated")
	script := flags.String("script", "", "a bash script `file` to run once, as root, while building")
	setup := flags.String("setup", "", "a bash script `file` to run before each job's own setup")
	command.RunE = cli.Run(func(ctx context.Context, s *settings.Settings, runtimes []string) error {
		var progress io.Writer = os.Stderr
		if *quiet {
			progress = io.Discard
		}
		baking := bake.Tag != "" || len(bake.Contents.Packages) > 0 || *script != "" || *setup != ""
		if baking && (bake.Tag == "" || len(runtimes) != 1 || runtimes[0] == microvm.Name || runtimes[0] == miseRecipe) {
			return errors.New("to bake an image, name one runtime and give --tag")
		}
		err := cmp.Or(readScript(*script, &bake.Script), readScript(*setup, &bake.Contents.Setup),
			job.Job{Cmd: ":", Image: bake.Tag, Packages: bake.Contents.Packages}.Validate())
		if err != nil {
			return err
		}
		if len(runtimes) == 0 || *all && !baking {
			runtimes = append(runtimes, slices.DeleteFunc(slices.Sorted(maps.Keys(s.Runtimes)), func(name string) bool { return s.Runtimes[name].Optional && !*all })...)
			runtimes = append(runtimes, miseRecipe)
		}
		if err := buildImages(ctx, s, runtimes, progress); err != nil || !baking {
			return err
		}
		bake.Runtime, bake.Contents.Runtime = s.Runtimes[runtimes[0]], runtimes[0]
		if err := withEngine(ctx, func(engine *docker.Backend) error { return builder(engine, s, progress).Bake(ctx, bake) }); err != nil {
			return err
		}
		return publishImage(ctx, s, bake.Tag)
	})
	return command
}

func readScript(path string, into *string) error {
	if path == "" {
		return nil
	}
	text, err := os.ReadFile(path)
	*into = string(text)
	return cmp.Or(err, cli.CheckSource(path, *into, true))
}

func builder(engine *docker.Backend, s *settings.Settings, progress io.Writer) imagebuild.Builder {
	return imagebuild.Builder{
		Engine: engine, Mirror: s.Images.Mirror, Indexes: s.Packages.Indexes(),
		Messages: os.Stderr, Progress: progress,
	}
}

// onDemandBuilder returns nil unless the worker is to build images when jobs need them.
func onDemandBuilder(s *settings.Settings) (_ worker.ImageBuilder, done func(), err error) {
	if !s.Images.OnDemand || s.Backends()[0] == settings.Bubblewrap {
		return nil, func() {}, nil
	}
	engine, err := docker.New(docker.Options{})
	if err != nil {
		return nil, nil, err
	}
	return builder(engine, s, io.Discard), func() { _ = engine.Close(context.Background()) }, nil
}

// buildImages builds the runtimes' images that have a built-in recipe, and skips those that the operator supplies. If
// microvm is among the names or the backends, it also makes what VMs need in order to boot those images.
func buildImages(ctx context.Context, s *settings.Settings, names []string, progress io.Writer) error {
	return withEngine(ctx, func(engine *docker.Backend) error {
		var images []string
		for _, name := range names {
			runtime, defined := s.Runtimes[name]
			switch {
			case defined:
			case name == microvm.Name:
				continue
			case name == miseRecipe:
				if err := builder(engine, s, progress).Ensure(ctx, name); err != nil {
					return err
				}
				continue
			default:
				return fmt.Errorf("there is no runtime %q; there are %s", name, strings.Join(slices.Sorted(maps.Keys(s.Runtimes)), ", "))
			}
			if err := builder(engine, s, progress).Build(ctx, runtime.Image); err != nil {
				return err
			}
			images = append(images, runtime.Image)
		}
		if !slices.Contains(names, microvm.Name) && !slices.Contains(s.Backends(), settings.MicroVM) {
			return nil
		} else if err := builder(engine, s, progress).Build(ctx, microvm.Image); err != nil {
			return err
		}
		dir, err := s.MicroVMDir()
		if err != nil {
			return err
		}
		kernel, err := microvm.NewStore(dir, engine).Install(ctx, images)
		if err == nil {
			cli.Notify("microVMs boot the kernel with the SHA-256 %s", kernel)
		}
		return err
	})
}
