package rerun

import (
	"maps"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/internal/audit"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// checkRerunnable returns an error if the original has not ended or never started.
func checkRerunnable(original job.Result) error {
	switch {
	case !original.Status.Ended():
		return audit.Refuse("it is still %s", original.Status)
	case original.ImageDigest == "":
		return audit.Refuse("it ended as %s before it started, so there is no image to run it on", original.Status)
	}
	return nil
}

// prepareRerun turns a stored job into one that can be submitted again. It fails if the job ran in a workspace or a
// secret is missing.
func prepareRerun(stored job.Job, original job.Result, secrets map[string]string) (job.Job, error) {
	if stored.Workspace != "" {
		return stored, audit.Refuse("it ran in a workspace, whose files and processes are not on the record")
	}
	if stored.Runtime == store.BuildRuntime {
		return stored, audit.Refuse("it built a repository's environment; run the job that needed it again")
	} else if len(original.Repos) != len(stored.Repos) {
		return stored, audit.Refuse("it ended before its repositories were checked out, so there is no commit to run it on")
	}
	for i, checkout := range original.Repos {
		stored.Repos[i].Ref = checkout.Commit
	}
	var missing []string
	for _, name := range slices.Sorted(maps.Keys(stored.Secrets)) {
		value, given := secrets[name]
		if stored.Secrets[name] = value; !given {
			missing = append(missing, "--secret "+name)
		}
	}
	if len(missing) > 0 {
		return stored, audit.Refuse("its secrets were not kept; give %s", strings.Join(missing, " "))
	}
	// Someone is waiting for this one, though the original may have been part of a batch.
	stored.Priority = job.Normal
	return stored, stored.Validate()
}
