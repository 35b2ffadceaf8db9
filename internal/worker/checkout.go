package worker

import (
	"context"
	"encoding/json"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/internal/checkout"
	"github.com/sandtrail/sandtrail/internal/environment/plan"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/netguard"
)

// gitRuntime is the one in whose image repositories are checked out.
const gitRuntime = "bash"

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

// remotes returns the repositories that a job can fetch from and push to, and adds them to its task. That is none if it
// asks for no network, or has tests.
func (w *Worker) remotes(task *executor.Task, asked job.Network, v *workspaceUse) (remotes []netguard.Repository) {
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
