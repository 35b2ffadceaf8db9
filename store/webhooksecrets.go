package store

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// A secret is stored as its own bytes, or as a version and then their AES-GCM encryption for its tenant.
const (
	webhookSecretSize    = 32
	webhookSecretVersion = 1
)

// UseWebhookKeys has webhook secrets encrypted with the first key, and decrypted with any. Each must be random text. It
// must be called before the Store is used.
func (s *Store) UseWebhookKeys(keys []string) {
	s.webhookKeys = new(make([]cipher.AEAD, len(keys)))
	for i, text := range keys {
		// None of these fails for a key of this size.
		key, _ := hkdf.Key(sha256.New, []byte(text), nil, "sandtrail webhook secrets", 32)
		block, _ := aes.NewCipher(key)
		s.webhookCiphers()[i], _ = cipher.NewGCMWithRandomNonce(block)
	}
}

func (s *Store) encryptWebhookSecret(tenant string, secret []byte) []byte {
	if len(s.webhookCiphers()) == 0 {
		return secret
	}
	return s.webhookCiphers()[0].Seal([]byte{webhookSecretVersion}, nil, secret, []byte(tenant))
}

// decryptWebhookSecret also reports whether encryptWebhookSecret would store the secret in the same way.
func (s *Store) decryptWebhookSecret(tenant string, stored []byte) (secret []byte, current bool, err error) {
	if len(stored) <= webhookSecretSize {
		return stored, len(s.webhookCiphers()) == 0, nil
	}
	for i, key := range s.webhookCiphers() {
		if secret, err := key.Open(nil, nil, stored[1:], []byte(tenant)); err == nil && stored[0] == webhookSecretVersion {
			return secret, i == 0, nil
		}
	}
	return nil, false, fmt.Errorf("setting api.webhook_keys: it lacks the key with which the webhook secret of the tenant %s is encrypted", tenant)
}

// EncryptWebhookSecrets encrypts with the first key those that are in clear or have another key. It fails if a secret
// cannot be read.
func (s *Store) EncryptWebhookSecrets(ctx context.Context) error {
	rows, _ := s.pool.Query(ctx, "SELECT * FROM sandtrail.stored_webhook_secrets()")
	all, err := pgx.CollectRows(rows, pgx.RowToStructByPos[struct {
		Tenant string
		Stored []byte
	}])
	for _, row := range all {
		secret, current, err := s.decryptWebhookSecret(row.Tenant, row.Stored)
		if err == nil && !current {
			err = s.change(ctx, "SELECT sandtrail.reencrypt_webhook_secret($1, $2, $3)", row.Tenant, row.Stored, s.encryptWebhookSecret(row.Tenant, secret))
		}
		if err != nil {
			return err
		}
	}
	return err
}

// WebhookSecrets returns the secrets that sign a tenant's webhooks, newest first. There is always at least one,
// because the first call for a tenant generates it.
func (s *Store) WebhookSecrets(ctx context.Context, tenant string) (secrets [][]byte, err error) {
	err = s.pool.QueryRow(ctx, "SELECT sandtrail.webhook_secrets_of($1, $2)", tenant, s.newWebhookSecret(tenant)).Scan(&secrets)
	for i := 0; i < len(secrets) && err == nil; i++ {
		secrets[i], _, err = s.decryptWebhookSecret(tenant, secrets[i])
	}
	return secrets, err
}

// RotateWebhookSecret replaces a tenant's secret. WebhookSecrets returns the previous one too for another day.
func (s *Store) RotateWebhookSecret(ctx context.Context, tenant string) error {
	// Without the fleet's key, the new secret would be in clear, or be one that the API cannot read.
	if _, err := s.WebhookSecrets(ctx, tenant); err != nil {
		return err
	}
	return s.change(ctx, "UPDATE sandtrail.webhook_secrets SET previous = secret, secret = $2, made_at = now() WHERE tenant = $1", tenant, s.newWebhookSecret(tenant))
}

// newWebhookSecret returns a random secret in the form in which it is stored.
func (s *Store) newWebhookSecret(tenant string) []byte {
	secret := make([]byte, webhookSecretSize)
	_, _ = rand.Read(secret) // It never fails.
	return s.encryptWebhookSecret(tenant, secret)
}

func (s *Store) webhookCiphers() []cipher.AEAD {
	if s.webhookKeys == nil {
		return nil
	}
	return *s.webhookKeys
}
