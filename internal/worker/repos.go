package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/internal/checkout"
	"github.com/sandtrail/sandtrail/internal/environment"
	"github.com/sandtrail/sandtrail/internal/environment/devcontainer"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/netguard"
	"github.com/sandtrail/sandtrail/store"
)

// stepGrace lets a step that passes the setup limit be named as the cause, before the limit ends all of the preparation.
const stepGrace = 3 * time.Second

// prepared is what came of a job's repositories. A workspace keeps it for its later jobs.
type prepared struct {
	Repos       []job.Repo             `json:"repos"`
	Asked       job.Environment        `json:"asked"`
	Checkouts   []job.Checkout         `json:"checkouts"`
	Environment *job.EnvironmentResult `json:"environment,omitempty"`
	Container   devcontainer.Container `json:"container"`
}

// preparation readies one attempt's repositories and their environment.
type preparation struct {
	prepared
	worker  *Worker
	attempt *store.Attempt
	backend *backend
	task    *executor.Task
	sink    sink
	log     *networkLog
	began   time.Time

	trees   []*checkout.Tree
	notices []string
	// cleanUps run when the attempt ends.
	cleanUps []func()
}

// hasRepos reports whether a job or its workspace has any. v is nil outside a workspace.
func hasRepos(j job.Job, v *workspaceUse) bool {
	return len(j.Repos) > 0 || v != nil && v.held.Needs.Prepared != nil
}

// prepareRepos fits a task to its repositories. The caller passes finish the job's outcome, even after an error.
func (w *Worker) prepareRepos(ctx context.Context, a *store.Attempt, task *executor.Task, sink sink, log *networkLog, v *workspaceUse) (finish func(*job.Outcome), err error) {
	p := &preparation{worker: w, attempt: a, backend: w.backends.of(a), task: task, sink: sink, log: log, began: time.Now()}
	limited, cancel := context.WithTimeout(ctx, time.Duration(task.Limits.Setup)+stepGrace)
	defer cancel()
	if v != nil && v.held.Needs.Prepared != nil {
		err = p.rejoin(limited, v)
	} else {
		p.Repos, p.Asked = task.Job.Repos, task.Job.Environment
		err = p.prepare(limited, ctx, v)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		err = ctx.Err()
	case err != nil && limited.Err() != nil:
		message := fmt.Sprintf("preparing the job's repositories passed the setup limit of %v", task.Limits.Setup)
		err = executor.Ended{Outcome: job.Outcome{Status: job.SetupFailed, Limit: job.LimitSetup, Message: message}}
	case err == nil:
		p.fit()
	}
	return p.finish, err
}

// prepare checks the repositories out and makes the environment. What it got is recorded, with unlimited, even if it fails.
func (p *preparation) prepare(ctx, unlimited context.Context, v *workspaceUse) (err error) {
	for _, repo := range p.Repos {
		if err = p.checkOut(ctx, repo); err != nil {
			break
		}
	}
	if err == nil {
		err = p.makeEnvironment(ctx)
	}
	if len(p.Checkouts) == 0 {
		return err
	} else if err != nil {
		v = nil
	}
	if recordErr := p.record(unlimited, v); err != nil || recordErr != nil {
		return cmp.Or(recordErr, err)
	}
	return p.attachLifecycle(slices.Concat(p.Container.Create, p.Container.Start))
}

func (p *preparation) record(ctx context.Context, v *workspaceUse) (err error) {
	var kept json.RawMessage
	if v != nil {
		if kept, err = json.Marshal(p.prepared); err != nil {
			return err
		}
		v.held.Needs.Prepared = kept
	}
	return p.worker.retry(ctx, func(ctx context.Context) error {
		return p.worker.Store.RecordCheckouts(ctx, p.attempt, p.Checkouts, p.Environment, kept)
	})
}

// rejoin is prepare in a workspace that has its repositories already.
func (p *preparation) rejoin(ctx context.Context, v *workspaceUse) error {
	if err := json.Unmarshal(v.held.Needs.Prepared, &p.prepared); err != nil {
		return refusal{status: job.Error, error: fmt.Errorf("read the workspace's repositories: %w", err)}
	} else if !v.opens() || p.Environment == nil {
		return nil
	}
	p.Asked.Secrets = nil // They were the first job's.
	if p.worker.Images == nil {
		return errNoImages
	}
	_, err := p.worker.Images.Use(ctx, p.Environment.ImageDigest)
	if errors.Is(err, executor.ErrNoImage) {
		err = p.rebuild(ctx, v)
	}
	if err != nil {
		return err
	} else if err := p.permit(p.Environment.From); err != nil {
		return environment.Failure("%v", err)
	}
	return p.attachLifecycle(p.Container.Start)
}

// rebuild makes a workspace's image again from its commit, on a host that cannot get the one that it had.
func (p *preparation) rebuild(ctx context.Context, v *workspaceUse) error {
	checkouts, first := p.Checkouts, p.Repos[0]
	first.Ref = checkouts[0].Commit
	p.task.Runtime = p.worker.Policy.Runtimes[v.held.Needs.Runtime]
	defer func() { p.task.Runtime = p.worker.Policy.Runtimes[p.task.Job.Runtime] }()
	digest, err := p.backend.images.resolve(ctx, p.task.Runtime.Image)
	if p.task.ImageDigest = digest; err == nil {
		err = p.checkOut(ctx, first)
	}
	if p.Checkouts = checkouts; err == nil {
		err = p.makeEnvironment(ctx)
	}
	if p.trees = nil; err != nil {
		return err
	}
	p.notices = append(p.notices, "the workspace's image was not on this host, and has been made again from its commit")
	return p.record(ctx, v)
}

// allowed returns the hosts that the job's preparation may reach.
func (p *preparation) allowed() []string {
	hosts := slices.Concat(p.Asked.Allow, p.task.Job.Network.Allow, p.worker.Policy.Repos.Allow)
	for _, repo := range p.Repos {
		if address, err := url.Parse(repo.URL); err == nil && repo.Credential == "" {
			hosts = append(hosts, netguard.HostPort(address))
		}
	}
	return hosts
}

func (p *preparation) rules() netguard.Rules {
	return netguard.Rules{Allow: p.allowed(), Deny: p.task.Job.Network.Deny, Setting: "environment.allow", Tenant: p.attempt.Tenant}
}

// helperTask returns the task of a box that serves the job, with what is left of its setup limit.
func (p *preparation) helperTask(imageDigest string) executor.Task {
	return executor.Task{
		Plan: executor.Plan{ImageDigest: imageDigest, Limits: p.worker.Policy.helperLimits(p.task.Limits)}, Tenant: p.attempt.Tenant,
		Lease: p.task.Lease, SetupUsed: time.Since(p.began),
	}
}

// namedSecrets returns those that the build and the lifecycle commands get.
func (p *preparation) namedSecrets() map[string]string {
	named := map[string]string{}
	for _, name := range p.Asked.Secrets {
		named[name] = p.task.Job.Secrets[name]
	}
	return named
}

func (p *preparation) attachLifecycle(groups [][]devcontainer.Command) error {
	if len(groups) == 0 {
		return nil
	}
	egress, err := p.log.NewEgress(p.rules())
	if err != nil {
		return rejection(err)
	}
	repos, env := &p.task.Repos, slices.Concat(p.worker.Policy.Repos.Env, p.Container.Env)
	repos.LifecycleEgress, repos.EndLifecycle, p.cleanUps = egress, egress.Close, append(p.cleanUps, egress.Close)
	for name, value := range p.namedSecrets() {
		env = append(env, name+"="+value)
	}
	for _, group := range groups {
		var steps []executor.Step
		for _, command := range group {
			steps = append(steps, executor.Step{Name: command.Name, Argv: command.Argv, Env: env})
		}
		repos.Lifecycle = append(repos.Lifecycle, steps)
	}
	return nil
}

// fit gives the task all that has been prepared.
func (p *preparation) fit() {
	repos := &p.task.Repos
	for i, c := range p.Checkouts {
		if repos.Checkouts = append(repos.Checkouts, executor.Checkout{Dir: c.Path, Commit: c.Commit}); i < len(p.trees) {
			repos.Checkouts[i].Archive = p.trees[i].Archive
		}
	}
	repos.Workdir, repos.ImageUser = cmp.Or(p.Container.Workdir, p.Checkouts[0].Path), p.Container.User
	if p.task.SetupUsed = time.Since(p.began); p.Environment == nil {
		return
	}
	if p.task.ImageDigest = p.Environment.ImageDigest; p.Environment.From == job.FromDevcontainer {
		// PWD keeps a shell from resolving the link to the checkout. With EMAIL, git can commit.
		repos.Env, p.task.ImageSetup = append([]string{"PWD=" + repos.Workdir, "EMAIL=sandbox@localhost"}, p.Container.Env...), ""
	}
}

func (p *preparation) finish(outcome *job.Outcome) {
	for _, cleanUp := range p.cleanUps {
		cleanUp()
	}
	if outcome == nil {
		return
	}
	outcome.Repos, outcome.Environment, outcome.Notices = p.Checkouts, p.Environment, slices.Concat(p.notices, outcome.Notices)
	for i, c := range outcome.Repos {
		if _, made := p.sink.files[job.PatchFile(c.Path)]; made {
			outcome.Repos[i].Patch = job.PatchFile(c.Path)
		}
	}
}
