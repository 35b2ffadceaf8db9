package api

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/sandtrail/sandtrail/internal/api/webhook"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// webhookPayload is the body of a webhook. It holds no output; the receiver can fetch that with its API key.
type webhookPayload[T store.JobSummary | store.BatchProgress] struct {
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      T         `json:"data"`
}

type webhookSecret struct {
	Secret string `json:"secret"`
}

func (s *Server) webhookRoutes() {
	handleJSON(s, route{pattern: "GET /v1/webhooks/secret", id: "get-webhook-secret", summary: "Get the secret that signs the tenant's webhooks", scopes: scopeSubmitAndRead},
		func(ctx context.Context, c *call, _ *noParams) (signing webhookSecret, err error) {
			signing.Secret, err = webhook.Secret(ctx, s.Store, c.key.Tenant)
			return signing, err
		})
	handleJSON(s, route{pattern: "GET /v1/webhooks/{id}", id: "get-webhook", summary: "Get what came of the webhook of a job or a batch", scopes: scopeRead},
		func(ctx context.Context, c *call, p *byID) (store.WebhookDelivery, error) {
			return c.webhookDelivery(ctx, p.ID, nil)
		})
	handleJSON(s, route{
		pattern: "POST /v1/webhooks/{id}/resend", id: "resend-webhook", summary: "Send the webhook of a job or a batch again",
		description: "It keeps its webhook-id, and gets all of its retries anew.", scopes: scopeSubmitAndRead, status: http.StatusAccepted,
	}, func(ctx context.Context, c *call, p *byID) (store.WebhookDelivery, error) {
		return c.webhookDelivery(ctx, p.ID, c.client.ResendWebhook(ctx, p.ID))
	})
}

// webhookDelivery describes a webhook, unless what came before has failed.
func (c *call) webhookDelivery(ctx context.Context, id job.ID, failure error) (delivery store.WebhookDelivery, err error) {
	if err = failure; err == nil {
		delivery, err = c.server.Store.WebhookDelivery(ctx, c.tenant, id)
	}
	if errors.Is(err, store.ErrNoWebhook) {
		err = newProblem(http.StatusNotFound, "no_webhook", "no job or batch %s has a webhook", id)
	}
	return delivery, err
}

func (s *Server) sendWebhooks(ctx context.Context) {
	webhook.Sender{Store: s.Store, Dial: s.Dial, BuildPayload: s.buildWebhook, Retries: s.Settings.WebhookRetries, Logger: s.Logger}.Run(ctx)
}

func (s *Server) buildWebhook(ctx context.Context, hook store.WebhookClaim) (method string, body []byte, err error) {
	switch hook.Kind {
	case store.WebhookJudge0:
		body, err = s.judge0Callback(ctx, hook)
		return http.MethodPut, body, err
	case store.WebhookBatch:
		m := webhookPayload[store.BatchProgress]{Type: "batch.ended"}
		if m.Data, err = s.batchProgress(ctx, hook.Tenant, hook.Subject); err == nil {
			m.Timestamp, err = s.Store.BatchFinishedAt(ctx, hook.Tenant, hook.Subject)
		}
		return encodeWebhook(m, err)
	default:
		found, err := s.Store.JobSummaries(ctx, []job.ID{hook.Subject})
		if len(found) == 0 || found[0].FinishedAt == nil {
			return "", nil, errors.Join(err, store.ErrNotFound)
		}
		return encodeWebhook(webhookPayload[store.JobSummary]{"job.ended", *found[0].FinishedAt, found[0]}, err)
	}
}

func encodeWebhook[T store.JobSummary | store.BatchProgress](m webhookPayload[T], err error) (string, []byte, error) {
	body, encodeErr := json.Marshal(m)
	return http.MethodPost, body, errors.Join(err, encodeErr)
}
