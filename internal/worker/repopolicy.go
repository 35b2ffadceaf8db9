package worker

import (
	"time"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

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
