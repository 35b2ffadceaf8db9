package attempt

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/sandtrail/sandtrail/executor/internal/guestconn"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

// Repos is what a job's repositories add to it. The zero value adds nothing.
type Repos struct {
	Checkouts []Checkout
	// Workdir is the default working directory, and Env has variables that the job's own override.
	Workdir string
	Env     []string
	// ImageUser, if set, is the user of the image's that the job runs as, in a box with a writable root.
	ImageUser string
	// Lifecycle has groups of steps, which run once the checkouts are in place. A group's steps run side by side.
	Lifecycle [][]Step
	// LifecycleEgress, if set, is their network. EndLifecycle, if set, is called after the last.
	LifecycleEgress guestconn.Egress
	EndLifecycle    func()
	// Remotes are served by the job's Egress.
	Remotes []Remote
}

// Checkout is a repository in a folder under /sandbox.
type Checkout struct {
	Dir, Commit string
	// Archive has its files as a tar archive, unless a workspace has them already.
	Archive guestconn.Content
}

// Remote has git reach URL through the Egress's broker of that Name.
type Remote struct{ Name, URL string }

func (r Repos) archives() (files []guestconn.File) {
	for _, c := range r.Checkouts {
		if c.Archive != nil {
			files = append(files, guestconn.File{Path: c.Dir, Content: c.Archive, Archive: true})
		}
	}
	return files
}

// remoteEnv returns the variables that send git to the brokers.
func remoteEnv(remotes []Remote, served []string) (env []string) {
	for i, r := range remotes {
		base := "http://" + wire.CredentialAddress(slices.Index(served, r.Name)).String()
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=url.%s/.insteadOf", i, base), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, r.URL))
	}
	if env != nil {
		env = append(env, fmt.Sprint("GIT_CONFIG_COUNT=", len(remotes)))
	}
	return env
}

// hasSetup reports whether anything runs before the compiler.
func (a *Attempt) hasSetup() bool { return a.layout.Setups != nil || a.config.Repos.Lifecycle != nil }

// fill puts the checkouts in the box, runs the lifecycle steps, and then puts the files.
func (a *Attempt) fill(ctx context.Context, s *Session, files []guestconn.File) error {
	repos := a.config.Repos
	if err := s.Put(ctx, repos.archives()); err != nil {
		return err
	}
	if repos.Lifecycle != nil {
		s.SetEgress(repos.LifecycleEgress, a.config.credentialNames())
		err := a.runLifecycle(ctx, s)
		if s.SetEgress(a.config.Egress, a.config.credentialNames()); repos.EndLifecycle != nil {
			repos.EndLifecycle()
		}
		if err == nil && (a.config.Job.Diff || s.inWorkspace) {
			err = a.noteLifecycleChanges(ctx, s)
		}
		if err != nil {
			return err
		}
	}
	return s.Put(ctx, files)
}

func (a *Attempt) runLifecycle(ctx context.Context, s *Session) error {
	for _, group := range a.config.Repos.Lifecycle {
		if err := a.runGroup(ctx, s, group); err != nil {
			return err
		}
	}
	return nil
}

// runGroup runs the steps in order outside a workspace, since only its box runs several programs at once.
func (a *Attempt) runGroup(ctx context.Context, s *Session, group []Step) error {
	if len(group) == 1 || !s.inWorkspace {
		for _, step := range group {
			if err := a.RunStep(ctx, s, step); err != nil {
				return err
			}
		}
		return nil
	}
	// A session takes commands in order, so this returns once the files that were put are in place.
	if _, err := s.Get(wire.Get{}, nil); err != nil {
		return err
	}
	running, ctx := errgroup.WithContext(ctx)
	for _, step := range group {
		beside := *s
		beside.conn, beside.sink = s.box.Session(), a.secrets.Filter(a.unmasked)
		running.Go(func() error {
			defer beside.conn.Close()
			return a.RunStep(ctx, &beside, step)
		})
	}
	return running.Wait()
}
