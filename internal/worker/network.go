package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/netguard"
	"github.com/sandtrail/sandtrail/store"
)

// Network is what the operator lets jobs reach.
type Network struct {
	Guard *netguard.Guard
	Modes []job.NetworkMode
	// Variables names, for each credential, the variable that gives its base URL.
	Variables map[string]string

	// CodeHosts is the allow list for code_url, which is off if it is empty.
	CodeHosts             []string
	PlainCode, PinnedCode bool

	// OnDemand lets packages be installed from the Indexes, which are by variable, and from the PackageHosts.
	OnDemand     bool
	Indexes      map[string]string
	PackageHosts []string
	CA           []byte
}

// admit says why the operator does not allow what a job asks of the network.
func (n Network) admit(needs store.Requirements) error {
	switch {
	case needs.Network.Open() && !slices.Contains(n.Modes, needs.Network.Mode):
		return fmt.Errorf("the operator's netguard.modes does not allow the network mode %s", needs.Network.Mode)
	case needs.Network.Mode == job.NetworkHost && len(needs.Credentials) > 0:
		return errors.New("credentials cannot go with the host's network")
	case needs.Repos && !slices.Contains(n.Modes, job.NetworkFiltered):
		return errors.New("a checkout needs the network mode filtered, which the operator's netguard.modes does not allow")
	case needs.Fetch && len(n.CodeHosts) == 0:
		return errors.New("code_url is off until the operator lists hosts in code_url.allow")
	case needs.Fetch && n.PinnedCode && !needs.Pinned:
		return errors.New("the operator requires code_sha256 with code_url")
	}
	return n.Guard.Permits(needs.Tenant, needs.Credentials)
}

// connect prepares a task's repositories, fetches its code_url, and sets up its installs and its network. The caller passes the
// job's outcome to finish, which closes the connections that must not outlive it. For a job that needs no network, both do nothing.
func (w *Worker) connect(ctx context.Context, a *store.Attempt, task *executor.Task, sink sink, v *workspaceUse) (finish func(*job.Outcome), err error) {
	j, policy := &task.Job, w.Policy.Network
	installer, filtered := task.Runtime.OnDemand, j.Network.Mode == job.NetworkFiltered
	if v != nil {
		installer, filtered = w.Policy.Runtimes[v.held.Needs.Runtime].OnDemand, a.Network.Mode == job.NetworkFiltered
	}
	if j.Diff && !hasRepos(*j, v) {
		return func(*job.Outcome) {}, refusal{status: job.Rejected, error: errors.New("diff needs a workspace that was opened with repos")}
	} else if !j.Network.Open() && !filtered && len(j.Credentials)+len(w.missingPackages(task, installer)) == 0 && j.CodeURL == "" && !hasRepos(*j, v) {
		return func(*job.Outcome) {}, nil
	}
	log, finishRepos, closeEgress := w.beginNetworkLog(a, sink.recorder, v), func(*job.Outcome) {}, func() {}
	finish = func(outcome *job.Outcome) {
		closeEgress()
		finishRepos(outcome)
		log.finish(outcome)
	}
	// The admission was decided from the producer's summary of the job, so the job itself is checked too.
	if err := policy.admit(store.Requirements{
		Network: j.Network, Credentials: j.AllCredentials(), Tenant: a.Tenant, Fetch: j.CodeURL != "", Pinned: j.CodeSHA256 != "", Repos: len(j.Repos) > 0,
	}); err != nil {
		return finish, rejection(err)
	}
	if hasRepos(*j, v) {
		if finishRepos, err = w.prepareRepos(ctx, a, task, sink, log, v); err != nil {
			return finish, err
		}
	}
	if j.CodeURL != "" {
		if j.Code, err = w.fetchCode(ctx, a, log); err != nil {
			return finish, err
		}
	}
	if missing := w.missingPackages(task, installer); len(missing) > 0 && policy.OnDemand {
		task.Install = policy.install(missing, log)
	} else if len(missing) > 0 && hasRepos(*j, v) {
		return finish, rejection(errors.New("the repository's image lacks the job's packages, and the operator has turned packages.on_demand off"))
	}
	rules := netguard.Rules{
		Allow: j.Network.Allow, Deny: j.Network.Deny, Setting: "network.allow", Credentials: j.Credentials, Tenant: task.Tenant,
		Repositories: w.remotes(task, a.Job.Network, v),
	}
	if !filtered && len(rules.Credentials)+len(rules.Repositories) == 0 {
		return finish, nil
	}
	for _, name := range j.Credentials {
		task.Credentials = append(task.Credentials, executor.Credential{Name: name, Variable: policy.Variables[name]})
	}
	closeAttached, err := attachEgress(task, rules, log, v, filtered)
	if err != nil {
		return finish, rejection(err)
	}
	closeEgress = closeAttached
	return finish, nil
}

// attachEgress gives a task its network. lasting says that its workspace, if it has one, has a network of its own.
func attachEgress(task *executor.Task, rules netguard.Rules, log *networkLog, v *workspaceUse, lasting bool) (finish func(), err error) {
	egress, err := log.NewEgress(rules)
	if err != nil {
		return nil, err
	} else if v == nil {
		task.Egress = egress
		return egress.Close, nil
	}
	brokers := slices.Clone(rules.Credentials)
	for _, repository := range rules.Repositories {
		brokers = append(brokers, repository.Name)
	}
	rules.Credentials, rules.Repositories = nil, nil
	hosts, err := log.NewEgress(rules)
	if err != nil {
		egress.Close()
		return nil, err
	}
	v.late.onRefusal, task.Egress = hosts.Close, &v.held.network
	return v.held.network.add(&jobNetwork{log: log, late: v.late, hosts: hosts, brokers: egress, credentials: brokers}, lasting && !v.narrowed), nil
}
