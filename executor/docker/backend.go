// Package docker makes boxes as containers. It is the only package that speaks to the engine.
package docker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/client"

	"github.com/sandtrail/sandtrail/executor"
)

// Every container and volume carries these, so that what a dead worker left can be found.
const (
	fleetLabel = "sandtrail.fleet"
	ownerLabel = "sandtrail.owner"
	useLabel   = "sandtrail.use"
)

// Options say whose boxes a Backend makes.
type Options struct {
	// Guest is the path of the guest program.
	Guest string
	// Fleet is shared by all workers of one database. Nothing of another fleet is ever touched.
	Fleet string
	// Owner is unique to one worker process.
	Owner string
	// Use keeps a worker's further Backend apart from its first.
	Use string
	// Runtime names the engine's OCI runtime, such as runsc. Empty means its default.
	Runtime string
	Mounts  []executor.Mount
	// Certificates, if set, are the PEM certificates that jobs trust.
	Certificates []byte
}

// Backend implements executor.Backend on the engine that DOCKER_HOST or the current Docker context names, or the local one.
type Backend struct {
	engine  *client.Client
	address string
	options Options
	// configuration is nil until the engine has been asked.
	configuration atomic.Pointer[configuration]
	// engineIDs has the engine's id for each digest that is not one.
	engineIDs sync.Map

	mu        sync.Mutex
	installed bool
	// held has the id of each container that is in use as a box.
	held sync.Map
	// checked has the images, each with a tree's mount point, that checkMountPoints has passed.
	checked sync.Map
	// socketWorked is set once a guest has reached its socket, and socketFailed once only the relay served.
	socketWorked, socketFailed atomic.Bool
}

func (b *Backend) holds(id string) bool {
	_, held := b.held.Load(id)
	return held
}

// New does not contact the engine; Check does.
func New(options Options) (*Backend, error) {
	engine, address, err := connect()
	if err != nil {
		return nil, err
	}
	return &Backend{engine: engine, address: address, options: options}, nil
}

// Describe implements executor.Backend.
func (b *Backend) Describe() string { return strings.TrimSuffix("docker/"+b.options.Runtime, "/") }

// Enforcement implements executor.Backend.
func (b *Backend) Enforcement() string {
	if b.isGVisor() {
		return "memory and processes by polling within a cgroup, cpus by cgroup; denied system calls are not recorded"
	}
	return "memory and cpus by cgroup, processes by rlimit"
}

func (b *Backend) isGVisor() bool {
	return strings.Contains(b.options.Runtime, "runsc") || strings.Contains(b.options.Runtime, "gvisor")
}

// SingleUse implements executor.Backend. gVisor does not show the IPC objects and sockets that a job
// leaves, so a clean-up could not be checked.
func (b *Backend) SingleUse() bool { return b.isGVisor() }

// SeparatesBoxes implements executor.Separator.
func (b *Backend) SeparatesBoxes() bool {
	return !slices.ContainsFunc(b.options.Mounts, func(m executor.Mount) bool { return m.Writable })
}

// Resolve implements executor.Backend.
func (b *Backend) Resolve(ctx context.Context, image string) (string, error) {
	found, err := b.Inspect(ctx, image)
	return found.Digest, err
}

func (b *Backend) labels() map[string]string {
	return map[string]string{fleetLabel: b.options.Fleet, ownerLabel: b.options.Owner, useLabel: b.options.Use}
}

// Sweep removes the fleet's containers and volumes whose owner is not among those that alive returns.
// alive is called after the listing, so a worker that has just started is never taken for dead.
func (b *Backend) Sweep(ctx context.Context, alive func(context.Context) ([]string, error)) error {
	return b.remove(ctx, filters.NewArgs(filters.Arg("label", fleetLabel+"="+b.options.Fleet)), alive)
}

// Close removes all that this backend made.
func (b *Backend) Close(ctx context.Context) error {
	var err error
	if b.options.Owner != "" {
		nobody := func(context.Context) ([]string, error) { return nil, nil }
		err = b.remove(ctx, filters.NewArgs(filters.Arg("label", ownerLabel+"="+b.options.Owner)), nobody)
	}
	return errors.Join(err, b.engine.Close())
}

func (b *Backend) remove(ctx context.Context, among filters.Args, spare func(context.Context) ([]string, error)) error {
	containers, err := b.engine.ContainerList(ctx, container.ListOptions{All: true, Filters: among})
	if err != nil {
		return fmt.Errorf("list containers: %w", err)
	}
	volumes, err := b.engine.VolumeList(ctx, volume.ListOptions{Filters: among})
	if err != nil {
		return fmt.Errorf("list volumes: %w", err)
	}
	spared, err := spare(ctx)
	if err != nil {
		return err
	}
	for _, c := range containers {
		owner := c.Labels[ownerLabel]
		// One of our own is left stopped if the engine was away when it was to be removed.
		abandoned := owner == b.options.Owner && c.Labels[useLabel] == b.options.Use && c.State == container.StateExited && !b.holds(c.ID)
		if abandoned || !slices.Contains(spared, owner) {
			err = errors.Join(err, b.removeContainer(ctx, c.ID))
		}
	}
	for _, v := range volumes.Volumes {
		if !slices.Contains(spared, v.Labels[ownerLabel]) {
			err = errors.Join(err, b.removeVolume(ctx, v.Name))
		}
	}
	return err
}

// removeVolume does nothing for an empty name.
func (b *Backend) removeVolume(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	return ignoreGone(b.engine.VolumeRemove(ctx, name, true))
}

func (b *Backend) removeContainer(ctx context.Context, id string) error {
	return ignoreGone(b.engine.ContainerRemove(ctx, id, container.RemoveOptions{Force: true, RemoveVolumes: true}))
}

// ignoreGone drops the error of a removal that somebody else has done or is doing.
func ignoreGone(err error) error {
	if cerrdefs.IsNotFound(err) || cerrdefs.IsConflict(err) {
		return nil
	}
	return err
}
