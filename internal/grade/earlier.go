package grade

import (
	"context"
	"fmt"
	"strings"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/job"
)

// earlierJob is a job whose result a later run can use. Its key is KIND/FINGERPRINT/RUN..., where the fingerprint is a
// hash of everything that decides the result.
type earlierJob struct {
	id  job.ID
	key string
}

// findEarlierJobs returns the newest job with a label for each fingerprint, unless it has ended with a result that is
// not usable.
func findEarlierJobs(ctx context.Context, c *client.Client, label, value string, usable func(job.Result) bool) (map[string]earlierJob, error) {
	ids, err := c.Find(ctx, job.Filter{Labels: map[string]string{label: value}})
	if err != nil {
		return nil, fmt.Errorf("look for earlier results: %w", err)
	}
	newest := map[string]earlierJob{}
	for result, err := range c.Results(ctx, ids) {
		if err != nil {
			return nil, fmt.Errorf("look for earlier results: %w", err)
		}
		_, rest, _ := strings.Cut(result.Key, "/")
		fingerprint, _, _ := strings.Cut(rest, "/")
		newest[fingerprint] = earlierJob{result.ID, result.Key}
		if result.Status.Ended() && !usable(result) || !result.ErasedAt.IsZero() {
			delete(newest, fingerprint)
		}
	}
	return newest, nil
}
