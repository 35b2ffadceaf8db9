package worker

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// workspaceDisk is the least default for a workspace's limits.disk.
const workspaceDisk = 2 * job.GiB

// Policy is what the operator lets jobs do.
type Policy struct {
	Runtimes map[string]executor.Runtime
	// Ceilings has every field set.
	Ceilings job.Limits
	// MaxFileData bounds a job's files and standard input, and also the files that it brings back.
	MaxFileData job.Size
	// Images holds the patterns of the images that a job may name.
	Images []string
	// MaxWorkspaces bounds the host, and one is paused after WorkspaceIdle without use.
	MaxWorkspaces int
	WorkspaceIdle time.Duration
	// SnapshotInterval is the most that a workspace's latest snapshot should be behind it.
	SnapshotInterval time.Duration
	Mounts           []TenantMount
	Network          Network
	Repos            Repos
	// SecretKeys open the secrets of jobs, newest first.
	SecretKeys []store.SecretKey
}

// limits fills in a job's defaults. A limit that the job asked for may not pass its ceiling, but a
// default that does is lowered, since the job did not choose it.
func (p Policy) limits(asked, base job.Limits) (job.Limits, error) {
	top := p.Ceilings
	err := cmp.Or(
		under("wall", asked.Wall, top.Wall), under("cpu", asked.CPU, top.CPU), under("setup", asked.Setup, top.Setup),
		under("memory", asked.Memory, top.Memory), under("output", asked.Output, top.Output), under("disk", asked.Disk, top.Disk),
		under("processes", asked.Processes, top.Processes), under("cpus", asked.CPUs, top.CPUs),
	)
	// The defaults of cpu and disk follow from these three.
	l := asked.WithDefaults(base)
	asked.Wall, asked.Memory, asked.CPUs = min(l.Wall, top.Wall), min(l.Memory, top.Memory), min(l.CPUs, top.CPUs)
	l = asked.WithDefaults(base)
	l.CPU, l.Setup, l.Output = min(l.CPU, top.CPU), min(l.Setup, top.Setup), min(l.Output, top.Output)
	l.Disk, l.Processes = min(l.Disk, top.Disk), min(l.Processes, top.Processes)
	return l, err
}

// workspaceBase gives a workspace room for a repository, since its files take no memory, and lets a process run for as
// long as the operator allows.
func (p Policy) workspaceBase(needs store.Requirements, base job.Limits) job.Limits {
	if needs.Workspace != "" {
		base.Disk = max(needs.Limits.WithDefaults(base).Disk, workspaceDisk)
	}
	if needs.Process {
		base.Wall, base.CPU, base.Output = p.Ceilings.Wall, p.Ceilings.CPU, p.Ceilings.Output
	}
	return base
}

func under[T cmp.Ordered](name string, value, ceiling T) error {
	if value > ceiling {
		return fmt.Errorf("limits.%s is %v, past the operator's ceiling of %v", name, value, ceiling)
	}
	return nil
}

func pass(format string, args ...any) store.Admission {
	return store.Admission{Answer: store.Pass, Reason: fmt.Sprintf(format, args...)}
}

func reject(format string, args ...any) store.Admission {
	return store.Admission{Answer: store.Reject, Reason: fmt.Sprintf(format, args...)}
}

// decide admits a class of jobs, or not. What the policy forbids is rejected. What only this host cannot do is
// passed, which leaves it to other workers.
func (w *Worker) decide(ctx context.Context, needs store.Requirements) (store.Admission, error) {
	b := w.backends.giving(needs.Isolation)
	if b == nil {
		return pass("the job needs a microVM, and this worker lacks the backend microvm"), nil
	}
	return w.decideOn(ctx, b, needs)
}

func (w *Worker) decideOn(ctx context.Context, b *backend, needs store.Requirements) (store.Admission, error) {
	rt, defined := w.Policy.Runtimes[needs.Runtime]
	if !defined {
		if known, err := w.Store.KnowsRuntime(ctx, needs.Runtime); err != nil || known {
			return pass("it has no runtime %s", needs.Runtime), err
		}
		return reject("there is no runtime %q; there are %s", needs.Runtime, strings.Join(slices.Sorted(maps.Keys(w.Policy.Runtimes)), ", ")), nil
	}
	limits, refusal := w.Policy.limits(needs.Limits, w.Policy.workspaceBase(needs, gradedBase(needs, reposBase(needs, rt.Limits))))
	_, mountRefusal := w.Policy.mounts(needs.Tenant, needs.Mounts)
	memory := peakMemory(b, rt, needs, limits)
	if needs.Repos || needs.Prepared != nil {
		memory = max(memory, b.hostMemory(w.Policy.helperLimits(limits).Memory))
	}
	switch refusal = cmp.Or(refusal, mountRefusal, w.Policy.Network.admit(needs)); {
	case refusal != nil:
		return reject("%v", refusal), nil
	case needs.CompileArgs && len(rt.Compile) == 0:
		return reject("the runtime %s has no compiler, so it takes no compile_args or sources", needs.Runtime), nil
	case needs.Cell && len(rt.Cell) == 0:
		return reject("the runtime %s runs no cells; use python-data", needs.Runtime), nil
	case needs.Skills && !rt.TakesSkills():
		return reject("the runtime %s takes no skills; use agent", needs.Runtime), nil
	case needs.Image != "" && !w.Policy.allowsImage(needs.Image):
		return reject("the operator's images.allow does not cover the image %s", needs.Image), nil
	case b.lacks(needs) != "" && needs.Isolation == job.VM:
		return reject("%s", b.lacks(needs)), nil
	case b.lacks(needs) != "":
		return pass("%s", b.lacks(needs)), nil
	case memory > w.Memory:
		return pass("the job needs %v of memory and the host's budget is %v", memory, w.Memory), nil
	case limits.CPUs > float64(runtime.NumCPU()):
		return pass("the job needs %v cpus and the host has %d", limits.CPUs, runtime.NumCPU()), nil
	case needs.BlobStore && !w.Store.HasBlobStore():
		return pass("the job's content is in the blob store, and this worker lacks the setting blobs.url"), nil
	case needs.Workspace != "" && w.Policy.MaxWorkspaces == 0:
		return pass("it holds no workspaces"), nil
	case needs.SecretKey != nil && !slices.ContainsFunc(w.Policy.SecretKeys, func(k store.SecretKey) bool { return k.Opens(needs.SecretKey) }):
		return pass("it lacks the key to the job's secrets; give it secrets.key"), nil
	}
	if needs.Repos {
		if git := w.chooseImage(ctx, b, w.Policy.Runtimes[gitRuntime], store.Requirements{Runtime: gitRuntime}); git.Answer != store.Run {
			return git, nil
		}
	}
	admission := w.chooseImage(ctx, b, rt, needs)
	if admission.Answer == store.Run && !hasPackages(w.imageOf(admission.ImageDigest), needs.Packages) {
		if memory = max(memory, b.hostMemory(rt.OnDemand.BoxLimits().Memory)); memory > w.Memory {
			return pass("installing the job's packages needs %v of memory and the host's budget is %v", memory, w.Memory), nil
		}
	}
	if admission.Answer == store.Run {
		w.imageSync.publish(admission.ImageDigest)
	}
	admission.Limits, admission.Memory, admission.MaxWorkspaces = limits, memory, w.Policy.MaxWorkspaces
	b.describeIn(&admission)
	return w.withChecker(ctx, b, admission, needs.Checker)
}

// peakMemory is the most memory that a job's boxes may hold at once.
func peakMemory(b *backend, rt executor.Runtime, needs store.Requirements, limits job.Limits) job.Size {
	program, compiler := b.hostMemory(limits.Memory), b.hostMemory(rt.CompileLimits.WithDefaults(job.Limits{}).Memory)
	switch {
	case len(rt.Compile) == 0 || needs.Cmd || needs.Workspace != "":
		return program
	case needs.Setup || needs.Repos || needs.Image != "" || len(needs.Packages) > 0: // A setup script keeps the job's box while it compiles.
		return program + compiler
	}
	return max(program, compiler)
}
