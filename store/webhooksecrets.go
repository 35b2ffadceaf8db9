package store

import (
	"context"
	"crypto/rand"
)

// WebhookSecrets returns the secrets that sign a tenant's webhooks, newest first. There is always at least one,
// because the first call for a tenant generates it.
func (s *Store) WebhookSecrets(ctx context.Context, tenant string) (secrets [][]byte, err error) {
	err = s.pool.QueryRow(ctx, "SELECT sandtrail.tenant_secrets($1, $2)", tenant, newWebhookSecret()).Scan(&secrets)
	return secrets, err
}

// RotateWebhookSecret replaces a tenant's secret. WebhookSecrets returns the previous one too for another day.
func (s *Store) RotateWebhookSecret(ctx context.Context, tenant string) error {
	_, err := s.pool.Exec(ctx, "UPDATE sandtrail.webhook_secrets SET previous = secret, secret = $2, made_at = now() WHERE tenant = $1", tenant, newWebhookSecret())
	return err
}

func newWebhookSecret() []byte {
	secret := make([]byte, 32)
	_, _ = rand.Read(secret) // It never fails.
	return secret
}
