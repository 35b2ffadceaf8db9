package attempt

import (
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/guestconn"
	"github.com/sandtrail/sandtrail/executor/internal/layout"
	"github.com/sandtrail/sandtrail/job"
)

// Config is a job, and all that was decided about where it runs.
type Config struct {
	Job     job.Job
	Tenant  string
	Runtime Runtime
	// Inputs are files beside Job.Files, and Stdin, if set, takes the place of Job.Stdin.
	Inputs map[string]guestconn.Content
	Stdin  guestconn.Content
	// OutputBytes bounds the files that the job's outputs bring back.
	OutputBytes job.Size
	// ImageSetup is the image's own setup script, if it has one.
	ImageDigest, ImageSetup string
	// Limits has every default filled in.
	Limits job.Limits
	// Lease returns the time by which any program must be dead.
	Lease func() time.Time
	// Workspace, if set, is the box to use and keep.
	Workspace *Workspace
	// Control, if set, steers the program. Alone has its processes killed at its end, in a workspace too.
	Control *guestconn.Control
	Alone   bool
	// Prepared, if set, is called once the setup scripts have succeeded.
	Prepared func() error
	// Mounts is that of a pool.Spec.
	Mounts string
	// Egress, if set, is the job's network, and serves its Credentials.
	Egress      guestconn.Egress
	Credentials []Credential
	Repos       Repos
	// Packages, if set, were installed on demand.
	Packages *Packages
	// SetupUsed is how much of the setup limit the packages and the repositories have taken.
	SetupUsed time.Duration
	// Secondary marks a program that serves another job, such as a validator. Its failure to get a box is
	// never ErrNotStarted, since that job may have run.
	Secondary bool
}

// Runtime is the part of an executor.Runtime that an attempt needs.
type Runtime struct {
	Language      layout.Language
	CompileLimits job.Limits
	Env           []string
	DeepStack     bool
	ImportPath    string
	// Resident, if set, starts an interpreter that stays in the box and forks for each job.
	Resident []string
}

// Credential is one that an Egress serves, and the variable that gives the job its local base URL.
type Credential struct{ Name, Variable string }

// Packages is a folder of installed packages, and how a job finds them.
type Packages struct {
	TreeID, Mount string
	// Env is added to the job's variables, and Path goes first in its PATH.
	Env  []string
	Path string
}
