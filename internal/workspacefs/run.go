package workspacefs

import (
	"context"
	"fmt"
	"time"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/job"
)

// RunJob runs a job that must succeed. If the wait fails it cancels the job, so that a write does not happen after its
// sender has given up.
func RunJob(ctx context.Context, c *client.Client, j job.Job) (job.Result, error) {
	id, err := c.Submit(ctx, j)
	if err != nil {
		return job.Result{}, err
	}
	r, err := c.Wait(ctx, id)
	if err != nil {
		CancelDetached(ctx, c, id)
	} else if r.Status != job.Succeeded {
		err = fmt.Errorf("%w: %s: %s", client.ErrWorkspaceFailed, r.Status, r.Message)
	}
	return r, err
}

// CancelDetached tries to cancel a job that nobody waits for any more. It works even if ctx has ended.
func CancelDetached(ctx context.Context, c *client.Client, id job.ID) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_, _ = c.Cancel(ctx, job.Filter{IDs: []job.ID{id}})
}
