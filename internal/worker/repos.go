package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/internal/checkout"
	"github.com/sandtrail/sandtrail/internal/environment"
	"github.com/sandtrail/sandtrail/internal/environment/devcontainer"
	"github.com/sandtrail/sandtrail/internal/environment/plan"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/netguard"
	"github.com/sandtrail/sandtrail/store"
)

// gitRuntime is the one in whose image repositories are checked out.
const gitRuntime = "bash"

// stepGrace lets a step that passes the setup limit be named as the cause, before the limit ends all of the preparation.
const stepGrace = 3 * time.Second

// The least that a job with repositories gets by default, and the least that a checkout or a build gets at all.
var (
	repoLimits   = job.Limits{Memory: 2 * job.GiB, Processes: 512, Setup: job.Duration(15 * time.Minute)}
	helperLimits = job.Limits{Memory: job.GiB, Processes: 512}
)

// Repos is what the operator lets repositories do.
type Repos struct {
	// Allow has the hosts that all checkouts, builds and lifecycle commands may reach, and Env the variables that builds get.
	Allow, Env []string
	// SharedKernel lets devcontainers, in which code can be root, run outside microVMs.
	SharedKernel bool
	CacheSize    job.Size
}

// reposBase raises the defaults for a job with repositories.
func reposBase(needs store.Requirements, base job.Limits) job.Limits {
	if needs.Repos {
		base.Memory, base.Processes, base.Setup = max(base.Memory, repoLimits.Memory), max(base.Processes, repoLimits.Processes), max(base.Setup, repoLimits.Setup)
	}
	return base
}

// helperLimits returns those of the boxes that check out and build for a job.
func (p Policy) helperLimits(l job.Limits) job.Limits {
	l.Memory = max(l.Memory, min(helperLimits.Memory, p.Ceilings.Memory))
	l.Processes = max(l.Processes, min(helperLimits.Processes, p.Ceilings.Processes))
	l.Output = max(l.Output, min(job.Limits{}.WithDefaults(job.Limits{}).Output, p.Ceilings.Output))
	return l
}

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
func hasRepos(j job.Job, v *visit) bool {
	return len(j.Repos) > 0 || v != nil && v.held.Needs.Prepared != nil
}

// prepareRepos fits a task to its repositories. The caller passes finish the job's outcome, even after an error.
func (w *Worker) prepareRepos(ctx context.Context, a *store.Attempt, task *executor.Task, sink sink, log *networkLog, v *visit) (finish func(*job.Outcome), err error) {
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
func (p *preparation) prepare(ctx, unlimited context.Context, v *visit) (err error) {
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

func (p *preparation) record(ctx context.Context, v *visit) (err error) {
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
func (p *preparation) rejoin(ctx context.Context, v *visit) error {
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
func (p *preparation) rebuild(ctx context.Context, v *visit) error {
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

func (p *preparation) checkOut(ctx context.Context, repo job.Repo) error {
	const broker = "repo"
	rules, guard := p.rules(), p.worker.Policy.Network.Guard
	rules.Repositories = []netguard.Repository{{Name: broker, URL: repo.URL, Credential: repo.Credential, Submodules: true}}
	egress, err := p.log.NewEgress(rules)
	if err != nil {
		return rejection(err)
	}
	defer egress.Close()
	tree, release, err := p.worker.checkouts.Checkout(ctx, checkout.Request{
		Tenant: p.attempt.Tenant, Job: p.attempt.ID, Repo: repo, Transport: egress.Transport(broker), CA: p.worker.Policy.Network.CA,
		Open: func(ctx context.Context, log io.Writer) (*executor.Helper, error) {
			image, err := p.backend.images.resolve(ctx, p.worker.Policy.Runtimes[gitRuntime].Image)
			if err != nil {
				return nil, err
			}
			task := p.helperTask(image)
			if task.Egress, task.ForWorkspace = egress, task.Limits.Disk > task.Limits.Memory/2; repo.Credential != "" {
				task.Repos.Remotes = []executor.Remote{{Name: broker, URL: strings.TrimSuffix(guard.CredentialURL(repo.Credential), "/") + "/"}}
			}
			return p.backend.executor.OpenHelper(ctx, task, copyingSink{p.sink, log})
		},
	})
	if err != nil {
		return err
	}
	p.trees, p.cleanUps = append(p.trees, tree), append(p.cleanUps, release)
	p.Checkouts = append(p.Checkouts, job.Checkout{URL: repo.URL, Ref: repo.Ref, Commit: tree.Commit, Path: repo.Dir()})
	if attributes, _ := plan.ReadText(tree, ".gitattributes"); strings.Contains(attributes, "filter=lfs") {
		p.notices = append(p.notices, repo.URL+" uses Git LFS, and its large files are checked out as pointers")
	}
	return nil
}

// copyingSink also writes its output to a copy.
type copyingSink struct {
	executor.Sink
	copy io.Writer
}

func (s copyingSink) Output(phase job.Phase, stream job.Stream, data []byte) {
	s.Sink.Output(phase, stream, data)
	_, _ = s.copy.Write(data) // No copy can fail.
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

// remotes returns the repositories that a job can fetch from and push to, and adds them to its task. That is none if it
// asks for no network, or has tests.
func (w *Worker) remotes(task *executor.Task, asked job.Network, v *visit) (remotes []netguard.Repository) {
	var kept prepared
	if kept.Repos = task.Job.Repos; v != nil {
		_ = json.Unmarshal(v.held.Needs.Prepared, &kept) // It has been read before, if there is any.
	}
	if slices.Contains([]job.NetworkMode{asked.Mode, task.Job.Network.Mode}, job.NetworkNone) || task.Job.Network.Mode == job.NetworkHost || task.Job.Graded() {
		return nil
	}
	for i, repo := range kept.Repos {
		// A workspace outlives a credential that the operator has withdrawn.
		if repo.Credential == "" || w.Policy.Network.Guard.Permits(task.Tenant, []string{repo.Credential}) == nil {
			name := "repo:" + strconv.Itoa(i)
			remotes = append(remotes, netguard.Repository{Name: name, URL: repo.URL, Credential: repo.Credential})
			task.Repos.Remotes = append(task.Repos.Remotes, executor.Remote{Name: name, URL: repo.URL})
		}
	}
	return remotes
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
