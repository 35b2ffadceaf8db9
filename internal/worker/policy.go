package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// Policy is what the operator lets jobs do.
type Policy struct {
	Runtimes map[string]executor.Runtime
	// Ceilings has every field set.
	Ceilings job.Limits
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

func under[T cmp.Ordered](name string, value, ceiling T) error {
	if value > ceiling {
		return fmt.Errorf("limits.%s is %v, past the operator's ceiling of %v", name, value, ceiling)
	}
	return nil
}

// decide answers a class of jobs. What the policy forbids is rejected; what only this host cannot do is passed.
func (w *Worker) decide(ctx context.Context, needs store.Needs) (store.Offer, error) {
	pass := func(format string, args ...any) (store.Offer, error) {
		return store.Offer{Answer: store.Pass, Reason: fmt.Sprintf(format, args...)}, nil
	}
	rt, defined := w.Policy.Runtimes[needs.Runtime]
	if !defined {
		if known, err := w.Store.KnowsRuntime(ctx, needs.Runtime); err != nil {
			return store.Offer{}, err
		} else if known {
			return pass("it has no runtime %s", needs.Runtime)
		}
		names := strings.Join(slices.Sorted(maps.Keys(w.Policy.Runtimes)), ", ")
		return store.Offer{Answer: store.Reject, Reason: fmt.Sprintf("there is no runtime %q; there are %s", needs.Runtime, names)}, nil
	}
	limits, err := w.Policy.limits(needs.Limits, rt.Limits)
	switch {
	case err != nil:
		return store.Offer{Answer: store.Reject, Reason: err.Error()}, nil //nolint:nilerr // The refusal is the answer.
	case limits.Memory > w.Memory:
		return pass("the job needs %v of memory and the host's budget is %v", limits.Memory, w.Memory)
	case limits.CPUs > float64(runtime.NumCPU()):
		return pass("the job needs %v cpus and the host has %d", limits.CPUs, runtime.NumCPU())
	}
	image := cmp.Or(needs.ImageDigest, rt.Image)
	digest, err := w.images.resolve(ctx, image)
	if errors.Is(err, executor.ErrNoImage) {
		return pass("it lacks the image %s; `worker images build` makes the standard ones", image)
	} else if err != nil {
		return pass("%v", err)
	}
	return store.Offer{Answer: store.Run, ImageDigest: digest, Limits: limits, Memory: limits.Memory}, nil
}
