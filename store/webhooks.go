package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
)

// ErrNoWebhook says that there is no such webhook, or none to send now.
var ErrNoWebhook = errors.New("no such webhook")

// WebhookKind says what a webhook reports.
type WebhookKind string

// The kinds of webhook. WebhookJudge0 reports a job's end in the form of Judge0's callbacks.
const (
	WebhookJob    WebhookKind = "job"
	WebhookBatch  WebhookKind = "batch"
	WebhookJudge0 WebhookKind = "judge0"
)

// WebhookState says how far a webhook's delivery has come.
type WebhookState string

// A webhook is waiting until its jobs have ended. It is then due, also between tries, until it is delivered or
// has failed for the last time.
const (
	WebhookWaiting   WebhookState = "waiting"
	WebhookDue       WebhookState = "due"
	WebhookDelivered WebhookState = "delivered"
	WebhookFailed    WebhookState = "failed"
)

// WebhookClaim is one try at a webhook, leased to the sender that claimed it.
type WebhookClaim struct {
	// Subject is the job or batch that has ended.
	Subject     job.ID
	Kind        WebhookKind
	Tenant, URL string
	// Try counts from 1. EarlierTries were made before the webhook was last sent again.
	Try, EarlierTries int
}

// WebhookOutcome is the result of one try: the receiver's HTTP status, or an error if it gave none.
type WebhookOutcome struct {
	Time   time.Time `json:"time"`
	Status int       `json:"status,omitempty"`
	Error  string    `json:"error,omitempty"`
}

// WebhookDelivery is a webhook's state and its tries so far.
type WebhookDelivery struct {
	URL   string           `json:"url"`
	State WebhookState     `json:"state" enum:"waiting,due,delivered,failed"`
	DueAt *time.Time       `json:"next_try_at,omitempty"`
	Tries []WebhookOutcome `json:"tries"`
}

// WebhookDelivery describes the webhook of a job or batch. The error is ErrNoWebhook if it has none, or if tenant
// is set and does not own it.
func (s *Store) WebhookDelivery(ctx context.Context, tenant string, subject job.ID) (WebhookDelivery, error) {
	rows, _ := s.pool.Query(ctx, "SELECT url, state, due_at AT TIME ZONE 'UTC', outcomes FROM sandtrail.webhooks WHERE subject = $1 AND $2 IN ('', tenant)", subject, tenant)
	return collectWebhook[WebhookDelivery](rows)
}

// ResendWebhook makes the webhook of a job or batch due now. The error is ErrNoWebhook if the tenant has none.
func (s *Store) ResendWebhook(ctx context.Context, by Origin, subject job.ID) error {
	var before WebhookState
	err := s.pool.QueryRow(ctx, "SELECT coalesce(sandtrail.resend_webhook($1, $2, $3), '')", by.Tenant, subject, by.Actor).Scan(&before)
	if err == nil && before == "" {
		return fmt.Errorf("%w: %s", ErrNoWebhook, subject)
	} else if before == WebhookWaiting {
		return &job.FieldError{Field: "id", Reason: "the webhook has not been sent yet, since it waits for its jobs to end"}
	}
	return err
}

// MarkWebhooksDue makes due the waiting webhooks whose jobs have all ended. It takes time in proportion to the
// number that are waiting.
func (s *Store) MarkWebhooksDue(ctx context.Context) error {
	_, err := s.pool.Exec(ctx, "SELECT sandtrail.ripen_webhooks()")
	return err
}

// ClaimWebhook leases the webhook that has been due the longest, leaving out those of skipTenants. If there is
// none, the error is ErrNoWebhook. Unless FinishWebhookTry is called within the lease, it can be claimed again.
func (s *Store) ClaimWebhook(ctx context.Context, lease time.Duration, skipTenants []string) (WebhookClaim, error) {
	rows, _ := s.pool.Query(ctx, "SELECT subject, kind, tenant, url, tries, earlier_tries FROM sandtrail.take_webhook($1, coalesce($2, '{}'::text[]))", lease, skipTenants)
	return collectWebhook[WebhookClaim](rows)
}

// FinishWebhookTry records a try's outcome and the webhook's next state. If that is WebhookDue, the next try comes
// after retryAfter. It does nothing if the webhook has been claimed again in the meantime.
func (s *Store) FinishWebhookTry(ctx context.Context, claim WebhookClaim, outcome WebhookOutcome, next WebhookState, retryAfter time.Duration) error {
	_, err := s.pool.Exec(ctx, "SELECT sandtrail.settle_webhook($1, $2, $3, $4, $5)", claim.Subject, claim.Try, next, retryAfter, outcome)
	return err
}

func collectWebhook[T WebhookClaim | WebhookDelivery](rows pgx.Rows) (T, error) {
	webhook, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[T])
	if errors.Is(err, pgx.ErrNoRows) {
		err = ErrNoWebhook
	}
	return webhook, err
}
