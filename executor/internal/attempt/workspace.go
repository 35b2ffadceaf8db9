package attempt

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sandtrail/sandtrail/executor/internal/pool"
	"github.com/sandtrail/sandtrail/job"
)

// Workspace holds a box between attempts, of which several may run in it at once.
type Workspace struct {
	box atomic.Pointer[pool.Box]
	// Lasting says that the box keeps its network between attempts.
	Lasting bool

	mu sync.Mutex
	// credentials has each one that an attempt has used. Its place decides its address in the box.
	credentials []string
}

// Box returns nil until the workspace has one.
func (w *Workspace) Box() *pool.Box { return w.box.Load() }

// SetBox gives the workspace its box. Without it, the first attempt does so.
func (w *Workspace) SetBox(box *pool.Box) { w.box.Store(box) }

// credentialNames returns the credentials that a box must serve, in the order of their addresses.
func (c Config) credentialNames() (names []string) {
	if w := c.Workspace; w != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		defer func() { w.credentials = names }()
		names = slices.Clone(w.credentials)
	}
	for _, credential := range c.Credentials {
		if !slices.Contains(names, credential.Name) {
			names = append(names, credential.Name)
		}
	}
	for _, remote := range c.Repos.Remotes {
		if !slices.Contains(names, remote.Name) {
			names = append(names, remote.Name)
		}
	}
	return names
}

// BoxSpec describes the box in which the job's program runs, or with forProgram false, its compiler.
func (c Config) BoxSpec(limits job.Limits, forProgram bool) pool.Spec {
	spec := pool.SpecFor(c.ImageDigest, limits)
	spec.HostNetwork, spec.Mounts = forProgram && c.Job.Network.Mode == job.NetworkHost, c.Mounts
	if spec.User, spec.ImageUser = c.Job.User, c.Repos.ImageUser; c.Packages != nil {
		spec.TreeID, spec.TreeMount = c.Packages.TreeID, c.Packages.Mount
	}
	return spec
}
