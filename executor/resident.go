package executor

import (
	"regexp"
	"slices"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

// leastForking is the memory below which a resident interpreter would crowd the job.
const leastForking = 64 * job.MiB

// startUp matches the variables that an interpreter or its libraries read only as they start.
var startUp = regexp.MustCompile(`^(PYTHON|LD_|LC_|LANG|TZ|HOME$|MALLOC_|GLIBC_|OPENSSL_|OMP_|OPENBLAS_|MKL_|NPY_)`)

// mayFork reports whether a fork of the runtime's resident would run the job just as a new interpreter does.
func (a *attempt) mayFork() bool {
	for name := range a.Job.Env {
		if startUp.MatchString(name) {
			return false
		}
	}
	return len(a.Runtime.Resident) > 0 && a.Job.Cmd == "" && a.setups == nil && a.packages == nil && a.Limits.Memory >= leastForking
}

func (s *session) resident() *wire.Resident {
	if !s.box.shape.Resident {
		return nil
	}
	return &wire.Resident{Argv: slices.Concat(s.Runtime.Resident, s.Runtime.Preload), Env: environment(s.Runtime.Env, s.limits)}
}
