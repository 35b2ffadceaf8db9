package audit

import (
	"fmt"

	"github.com/sandtrail/sandtrail/job"
)

// refuseResult says why a job that came to this cannot be run again, if it cannot.
func refuseResult(original job.Result) error {
	switch {
	case !original.Status.Ended():
		return fmt.Errorf("it is still %s", original.Status)
	case original.ImageDigest == "":
		return fmt.Errorf("it ended as %s before it started, so there is no image to run it on", original.Status)
	}
	return nil
}

// prepare turns a stored job into the one to submit, or says what it lacks for that.
func prepare(stored job.Job) (job.Job, error) {
	// Someone is waiting for this one, though the original may have been part of a batch.
	stored.Priority = job.Normal
	return stored, stored.Validate()
}
