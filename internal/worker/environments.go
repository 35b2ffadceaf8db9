package worker

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/internal/environment"
	"github.com/sandtrail/sandtrail/internal/environment/devcontainer"
	"github.com/sandtrail/sandtrail/internal/environment/plan"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/netguard"
)

// withoutEnvironment ends the message of a failure that a job can avoid.
const withoutEnvironment = "; with environment.from set to runtime (--environment runtime), a job runs in its runtime's image"

var errNoImages = environment.Failure("this worker's backend has no images" + withoutEnvironment)

// writableRoots is an optional interface of a Backend whose boxes share the host's kernel.
type writableRoots interface{ HasWritableRoots() bool }

// permit says why the job cannot have an environment from a source, if it cannot.
func (p *preparation) permit(from job.EnvironmentSource) error {
	container, _ := p.backend.Backend.(writableRoots)
	switch j, policy := p.task.Job, p.worker.Policy; {
	case p.worker.Images == nil || p.backend.vm == nil && (container == nil || !container.HasWritableRoots()):
		return fmt.Errorf("the backend %s cannot build or run it", p.backend.Describe())
	case p.backend.vm == nil && !policy.Repos.SharedKernel:
		return errors.New("the operator allows that only with isolation vm")
	case from == job.FromDevcontainer && (len(j.Mounts) > 0 || j.User != "" || j.Network.Mode == job.NetworkHost):
		return errors.New("a devcontainer goes with neither mounts, user nor the host's network")
	}
	return nil
}

// makeEnvironment finds or builds the image that the first repository describes.
func (p *preparation) makeEnvironment(ctx context.Context) error {
	w, j := p.worker, p.task.Job
	connect, disconnect := p.connector(p.log)
	defer disconnect()
	j.Repos, j.Environment = p.Repos, p.Asked
	described, err := environment.Describe(ctx, environment.Request{
		Job: j, Repo: p.trees[0], Runtime: p.task.Runtime, RuntimeImage: p.task.ImageDigest, Permit: p.permit, OwnImages: p.ownImage,
		Images:   func(ctx context.Context, name string) (plan.Image, error) { return p.namedImage(ctx, name, connect) },
		Features: devcontainer.Downloads{Cache: w.features, Tenant: p.attempt.Tenant, Connect: connect},
	})
	if p.notices = append(p.notices, described.Notices...); err != nil {
		return environment.Failure("the environment of %s cannot be made: %v%s", p.Repos[0].URL, err, withoutEnvironment)
	} else if described.From == job.FromRuntime {
		return nil
	}
	p.Container, p.Environment = described.Container, &job.EnvironmentResult{From: described.From, User: described.Container.User}
	pinned, err := w.Store.RerunImage(ctx, p.attempt)
	switch {
	case err != nil:
		return err
	case pinned != "":
		return p.useOriginal(ctx, pinned)
	case described.NeedsBuild():
		return p.awaitBuild(ctx, described)
	}
	p.Environment.ImageDigest = described.Stage.Base.Digest
	w.imageSync.publish(p.Environment.ImageDigest)
	return nil
}

// useOriginal gives a rerun the image of its original.
func (p *preparation) useOriginal(ctx context.Context, digest string) error {
	if _, err := p.worker.Images.Use(ctx, digest); errors.Is(err, executor.ErrNoImage) {
		return refusal{status: job.Rejected, error: fmt.Errorf("its image %s is neither on the host %s nor in a registry of the fleet's", digest, p.worker.Host)}
	} else if err != nil {
		return err
	}
	builds, err := p.worker.Store.Builds(ctx, p.attempt.Tenant, digest)
	if p.Environment.ImageDigest = digest; len(builds) > 0 {
		p.Environment.Build = builds[0].Job
	}
	return err
}

// ownImage returns one of Sandtrail's or the operator's, which the worker builds first if it may.
func (p *preparation) ownImage(ctx context.Context, name string) (plan.Image, error) {
	image, err := p.worker.Images.Named(ctx, name)
	if errors.Is(err, executor.ErrNoImage) && p.worker.builds.await(ctx, name) {
		image, err = p.worker.Images.Named(ctx, name)
	}
	if errors.Is(err, executor.ErrNoImage) {
		err = fmt.Errorf("%s: %w; `worker images build` makes the standard ones", name, err)
	}
	return image, err
}

// namedImage returns an image that a repository names. One that the host lacks is pulled through the guard.
func (p *preparation) namedImage(ctx context.Context, name string, connect plan.Connector) (plan.Image, error) {
	if name == "" || (job.Job{Cmd: ":", Image: name}).Validate() != nil {
		return plan.Image{}, fmt.Errorf("%.70q is not an image's name", name)
	} else if !p.worker.Policy.allowsImage(name) {
		reason := "the operator's images.allow does not cover the image " + name
		p.sink.Security(job.SecurityEvent{Type: job.PolicyRejected, Reason: reason})
		return plan.Image{}, errors.New(reason)
	}
	image, err := p.ownImage(ctx, name)
	if !errors.Is(err, executor.ErrNoImage) || isOwnImage(name) {
		return image, err
	}
	if image, err = p.worker.Images.Pull(ctx, name, connect); err != nil {
		return image, fmt.Errorf("the image %s could not be pulled: %w", name, err)
	}
	return image, nil
}

// connector serves the worker's own downloads for a job. Registries send those on to hosts that nobody names, so they
// reach any that the operator allows. No code of the repository's makes them.
func (p *preparation) connector(log *networkLog) (connect plan.Connector, disconnect func()) {
	opened := map[string]*netguard.Egress{}
	connect = func(host string) (_ http.RoundTripper, err error) {
		if opened[host] == nil {
			rules := p.rules()
			rules.Allow = slices.Concat(rules.Allow, []string{"*", host})
			egress, err := log.NewEgress(rules)
			if err != nil {
				return nil, fmt.Errorf("%.70s: %w", host, err)
			}
			opened[host] = egress
		}
		return opened[host].Transport(""), nil
	}
	return connect, func() {
		for _, egress := range opened {
			egress.Close()
		}
	}
}
