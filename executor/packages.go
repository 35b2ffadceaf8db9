package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/attempt"
	"github.com/sandtrail/sandtrail/executor/internal/mask"
	"github.com/sandtrail/sandtrail/executor/internal/pkgcache"
	"github.com/sandtrail/sandtrail/job"
)

// Install asks for packages that a task's image does not hold.
type Install struct {
	Packages []string
	// Env holds the variables that name the indexes, and CA the PEM certificates that installers trust.
	Env map[string]string
	CA  []byte
	// Open returns a network that reaches the URLs' hosts, and a function that closes it.
	Open func(indexes []string) (Egress, func(), error)
	// Done is given what the job will have, whether it was installed now or before.
	Done func([]Package)
}

// Package is one that was installed.
type Package struct{ Name, Version string }

// packageSet is a set from the cache, and how a job sees it.
type packageSet struct {
	*pkgcache.Set
	mounted attempt.Packages
}

func (s *packageSet) versions() []Package {
	versions := make([]Package, len(s.Versions))
	for i, p := range s.Versions {
		versions[i] = Package(p)
	}
	return versions
}

// acquirePackages returns the task's packages, installing them if need be, or nil if it has none.
func (e *Executor) acquirePackages(ctx context.Context, task Task, sink mask.Sink) (*packageSet, error) {
	if w := task.Workspace; w.opened() {
		set := w.packages.Load()
		if set != nil && task.Install != nil {
			task.Install.Done(set.versions())
		}
		return set, nil
	} else if task.Install == nil {
		return nil, nil
	}
	installing, cancel := context.WithTimeout(ctx, time.Duration(task.Limits.Setup))
	defer cancel()
	installer, wanted := task.Runtime.OnDemand, slices.Compact(slices.Sorted(slices.Values(task.Install.Packages)))
	key := fmt.Sprintf("%q %q", append([]string{task.Tenant, task.ImageDigest, installer.Script}, wanted...), task.Install.Env)
	cached, err := e.packages.Acquire(installing, key, func(set *pkgcache.Set) error {
		if e.restorePackages(installing, key, task.ImageDigest, set) {
			return nil
		}
		return e.install(installing, task, key, wanted, set, sink)
	})
	if err != nil && ctx.Err() == nil && installing.Err() != nil {
		message := fmt.Sprintf("installing %s passed the setup limit of %v", strings.Join(wanted, ", "), task.Limits.Setup)
		err = attempt.Ended{Outcome: job.Outcome{Status: job.SetupFailed, Limit: job.LimitSetup, Message: message}}
	}
	if err != nil {
		return nil, err
	}
	set := &packageSet{cached, attempt.Packages{TreeID: cached.TreeID, Mount: installer.Mount, Env: installer.Env, Path: installer.Path}}
	task.Install.Done(set.versions())
	return set, nil
}

// releasePackages is given the error with which the task ended. A workspace keeps its set until it closes.
func (e *Executor) releasePackages(task Task, set *packageSet, err error) {
	if task.Workspace.opened() {
		task.Workspace.packages.Store(set)
		return
	}
	// If no box started, the backend may have lost the tree.
	e.packages.Release(set.Set, errors.Is(err, ErrNotStarted))
}
