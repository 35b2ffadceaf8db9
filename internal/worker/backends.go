package worker

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// Backend is an executor.Backend that can also clean up after dead workers.
type Backend interface {
	executor.Backend
	Sweep(ctx context.Context, alive func(context.Context) ([]string, error)) error
}

// hypervisor is a Backend whose boxes are virtual machines.
type hypervisor interface {
	Kernel() (sha256 string, emulated bool)
	// HostMemory is the most that a box with a memory limit takes of the host.
	HostMemory(limit job.Size) job.Size
	// UseLease has every box end when the time that lease last returned has passed.
	UseLease(lease func() time.Time)
}

// backend is one of a worker's, with its own pool of boxes.
type backend struct {
	Backend
	executor *executor.Executor
	images   *images
	// vm is nil unless the boxes are virtual machines.
	vm hypervisor
}

// backends starts with the one for jobs that ask for none.
type backends []*backend

func newBackends(all []Backend, options executor.Options, lease *lease) (opened backends) {
	for _, b := range all {
		vm, isHypervisor := b.(hypervisor)
		if isHypervisor {
			vm.UseLease(lease.deadline)
		}
		opened = append(opened, &backend{Backend: b, executor: executor.New(b, options), images: newImages(b), vm: vm})
	}
	return opened
}

// giving returns nil if none gives the isolation.
func (all backends) giving(isolation job.Isolation) *backend {
	return all.find(func(b *backend) bool { return isolation != job.VM || b.vm != nil })
}

// of returns the one for which the attempt was admitted.
func (all backends) of(a *store.Attempt) *backend {
	return all.find(func(b *backend) bool { return b.Describe() == a.Backend })
}

func (all backends) find(matches func(*backend) bool) *backend {
	if at := slices.IndexFunc(all, matches); at >= 0 {
		return all[at]
	}
	return nil
}

func (all backends) describe() string {
	names := make([]string, len(all))
	for i, b := range all {
		names[i] = b.Describe()
	}
	return strings.Join(names, ",")
}

func (all backends) stats() (total executor.PoolStats) {
	for _, b := range all {
		stats := b.executor.Stats()
		total.Idle, total.Hits, total.Misses = total.Idle+stats.Idle, total.Hits+stats.Hits, total.Misses+stats.Misses
	}
	return total
}

func (all backends) close() {
	for _, b := range all {
		b.executor.Close()
	}
}

// hostMemory is the most that a box with a memory limit takes of the host's budget.
func (b *backend) hostMemory(limit job.Size) job.Size {
	if b.vm == nil {
		return limit
	}
	return b.vm.HostMemory(limit)
}

// describeIn adds to an admission what the record says of the backend.
func (b *backend) describeIn(admission *store.Admission) {
	if admission.Backend, admission.Enforcement = b.Describe(), b.Enforcement(); b.vm != nil {
		admission.KernelSHA256, admission.Emulated = b.vm.Kernel()
	}
}

// lacks says why the backend cannot give a job what it asks for, or returns "".
func (b *backend) lacks(needs store.Requirements) string {
	switch {
	case b.vm != nil && len(needs.Mounts) > 0:
		return "a microVM sees none of the host's folders, so the job cannot have mounts"
	case b.vm != nil && needs.Network.Mode == job.NetworkHost:
		return "a microVM has no network card, so the job cannot have the host's network"
	}
	return ""
}
