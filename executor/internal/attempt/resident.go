package attempt

import (
	"regexp"

	"github.com/sandtrail/sandtrail/job"
)

// minResidentMemory is the memory limit below which a resident interpreter would leave the job too little.
const minResidentMemory = 64 * job.MiB

// startupVariable matches the variables that an interpreter or its libraries read only as they start.
var startupVariable = regexp.MustCompile(`^(PYTHON|LD_|LC_|LANG|TZ|HOME$|MALLOC_|GLIBC_|OPENSSL_|OMP_|OPENBLAS_|MKL_|NPY_)`)

// canUseResident reports whether a fork of the runtime's resident interpreter would run the job exactly as a
// new interpreter does.
func (a *Attempt) canUseResident() bool {
	c := a.config
	for name := range c.Job.Env {
		if startupVariable.MatchString(name) {
			return false
		}
	}
	return len(c.Runtime.Resident) > 0 && c.Job.Cmd == "" && !a.hasSetup() && c.Egress == nil && c.Packages == nil && !a.importsFromWorkdir() &&
		c.Limits.Memory >= minResidentMemory
}
