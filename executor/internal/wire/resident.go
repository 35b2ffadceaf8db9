package wire

// Resident is an interpreter that stays in a box between jobs, as the guest's own user. Nothing in it may
// come from a job.
type Resident struct {
	Argv, Env []string
}
