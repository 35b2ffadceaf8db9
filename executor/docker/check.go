package docker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/system"
	"github.com/prometheus/procfs"

	"github.com/sandtrail/sandtrail/internal/lib/loopdisk"
)

// configuration is how an engine is set up, as far as that changes what a Backend must ask of it.
type configuration struct {
	// containerdStore says that the engine's ids of images are not their digests.
	containerdStore bool
	// remapped says that containers have a user namespace, by userns-remap, and root whom their root then stands for.
	remapped bool
	root     loopdisk.Root
}

// info also notes the engine's configuration.
func (b *Backend) info(ctx context.Context) (system.Info, error) {
	info, err := b.engine.Info(ctx)
	if errors.Is(err, fs.ErrPermission) {
		return info, fmt.Errorf("this user may not use the Docker engine at %s; join the group docker and log in again: %w", b.address, fs.ErrPermission)
	} else if err != nil {
		return info, fmt.Errorf("no Docker engine answers at %s; start it, or run `make setup` in a checkout: %w", b.address, err)
	}
	c := configuration{
		containerdStore: slices.Contains(info.DriverStatus, [2]string{"driver-type", "io.containerd.snapshotter.v1"}),
		remapped:        slices.Contains(info.SecurityOptions, "name=userns"),
	}
	if c.remapped { // The engine names its folder after them. If it did not, no box would take its disk.
		_, _ = fmt.Sscanf(path.Base(info.DockerRootDir), "%d.%d", &c.root.User, &c.root.Group)
	}
	b.configuration.Store(&c)
	return info, nil
}

func (b *Backend) configured(ctx context.Context) (configuration, error) {
	if b.configuration.Load() == nil {
		if _, err := b.info(ctx); err != nil {
			return configuration{}, err
		}
	}
	return *b.configuration.Load(), nil
}

// Check implements executor.Backend. An engine only warns of a limit that it cannot enforce, so this asks first.
func (b *Backend) Check(ctx context.Context) error {
	info, err := b.info(ctx)
	if err != nil {
		return err
	}
	version, err := b.engine.ServerVersion(ctx)
	if err != nil {
		return fmt.Errorf("ask for the Docker engine's version: %w", err)
	} else if slices.ContainsFunc(version.Components, func(c types.ComponentVersion) bool { return strings.HasPrefix(c.Name, "Podman") }) {
		return fmt.Errorf("the engine at %s is Podman, whose API cannot take the seccomp profile that boxes need; "+
			"point DOCKER_HOST at a Docker engine, or use --backend bubblewrap", b.address)
	}
	if _, known := info.Runtimes[b.options.Runtime]; b.options.Runtime != "" && !known {
		return fmt.Errorf("the Docker engine has no runtime %q; add it to the engine's daemon.json", b.options.Runtime)
	}
	var missing []string
	for what, present := range map[string]bool{
		"memory limits":  info.MemoryLimit,
		"swap limits":    info.SwapLimit || hasNoSwap(),
		"process limits": info.PidsLimit,
		"CPU quotas":     info.CPUCfsQuota,
		"seccomp": slices.ContainsFunc(info.SecurityOptions, func(option string) bool {
			return strings.HasPrefix(option, "name=seccomp") && !strings.Contains(option, "unconfined")
		}),
	} {
		if !present {
			missing = append(missing, what)
		}
	}
	cure := "`docker info` says why"
	if slices.Contains(info.SecurityOptions, "name=rootless") {
		cure = "a rootless engine needs cgroup v2, and systemd must delegate to its user: set `Delegate=cpu cpuset io memory pids` for user@.service"
	}
	if slices.Sort(missing); len(missing) > 0 {
		return fmt.Errorf("the Docker engine cannot enforce %s; %s", strings.Join(missing, ", "), cure)
	}
	return nil
}

func hasNoSwap() bool {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return false
	}
	swaps, err := proc.Swaps()
	return err == nil && len(swaps) == 0
}
