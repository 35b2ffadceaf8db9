package client

import (
	"context"
	"net/http"

	"github.com/sandtrail/sandtrail/job"
)

// ResendWebhook has the webhook of a job or a batch that has ended sent again, with the same id and all of its retries.
func (c *Client) ResendWebhook(ctx context.Context, subject job.ID) error {
	return c.transport.resendWebhook(ctx, subject)
}

func (d *direct) resendWebhook(ctx context.Context, subject job.ID) error {
	return d.store.ResendWebhook(ctx, d.origin(), subject)
}

func (r *remote) resendWebhook(ctx context.Context, subject job.ID) error {
	return r.do(ctx, http.MethodPost, "/v1/webhooks/"+subject.String()+"/resend", nil)
}
