package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// ErrNoAPIKey says that there is no such API key.
var ErrNoAPIKey = errors.New("no such key")

// APIKeyScope names a group of routes that an API key may call. The API defines the scopes.
type APIKeyScope string

// APIKeyState says whether an API key is accepted. Expiry is judged by the database's clock.
type APIKeyState string

// The states of an API key.
const (
	APIKeyActive  APIKeyState = "active"
	APIKeyExpired APIKeyState = "expired"
	APIKeyRevoked APIKeyState = "revoked"
)

// APIKey describes a key of the HTTP API. It does not hold the key's token, of which only a hash is stored.
type APIKey struct {
	ID string `json:"id"`
	// Tenant is AnyTenant for a key that reads the jobs of all tenants.
	Tenant    string        `json:"tenant"`
	Actor     string        `json:"actor"`
	Scopes    []APIKeyScope `json:"scopes"`
	State     APIKeyState   `json:"state"`
	CreatedAt time.Time     `json:"created_at"`
	// ExpiresAt is nil for a key that never expires.
	ExpiresAt *time.Time `json:"expires_at"`
}

const apiKeyColumns = `id, tenant, actor, scopes,
	CASE WHEN revoked_at IS NOT NULL THEN 'revoked' WHEN expires_at <= now() THEN 'expired' ELSE 'active' END,
	created_at AT TIME ZONE 'UTC', expires_at AT TIME ZONE 'UTC'`

// HasScope reports whether the key was given a scope.
func (k APIKey) HasScope(scope APIKeyScope) bool { return slices.Contains(k.Scopes, scope) }

// AddAPIKey stores a key under the hash of its token, and returns it with its State and CreatedAt filled in.
func (s *Store) AddAPIKey(ctx context.Context, key APIKey, tokenHash [sha256.Size]byte) (APIKey, error) {
	return s.changeAPIKey(ctx, `INSERT INTO sandtrail.api_keys (id, sha256, tenant, actor, scopes, expires_at)
		VALUES ($1, $2, $3, $4, $5, $6) RETURNING `+apiKeyColumns, key.ID, tokenHash[:], key.Tenant, key.Actor, key.Scopes, key.ExpiresAt)
}

// AddSignIn is AddAPIKey for single sign-on. The key expires within a day. If the hash is known already, nothing changes.
func (s *Store) AddSignIn(ctx context.Context, key APIKey, tokenHash [sha256.Size]byte) error {
	_, err := s.pool.Exec(ctx, "SELECT sandtrail.sign_in($1, $2, $3, $4, $5, $6)", key.ID, tokenHash[:], key.Tenant, key.Actor, key.Scopes, key.ExpiresAt)
	return err
}

// RevokeSignIn revokes the key whose token has a hash, if AddSignIn stored it. The record names the key's own actor.
func (s *Store) RevokeSignIn(ctx context.Context, tokenHash [sha256.Size]byte) error {
	_, err := s.pool.Exec(ctx, "SELECT sandtrail.sign_out($1)", tokenHash[:])
	return err
}

// FindAPIKey returns the key whose token has a hash, even if it is expired or revoked. If there is none,
// the error is ErrNoAPIKey.
func (s *Store) FindAPIKey(ctx context.Context, tokenHash [sha256.Size]byte) (APIKey, error) {
	return collectAPIKey(s.pool.Query(ctx, "SELECT "+apiKeyColumns+" FROM sandtrail.api_keys WHERE sha256 = $1", tokenHash[:]))
}

// APIKeys returns every key, oldest first.
func (s *Store) APIKeys(ctx context.Context) ([]APIKey, error) {
	rows, _ := s.pool.Query(ctx, "SELECT "+apiKeyColumns+" FROM sandtrail.api_keys ORDER BY created_at")
	return pgx.CollectRows(rows, pgx.RowToStructByPos[APIKey])
}

// RevokeAPIKey revokes a key permanently and returns it. If there is none, the error is ErrNoAPIKey.
func (s *Store) RevokeAPIKey(ctx context.Context, id string) (APIKey, error) {
	return s.changeAPIKey(ctx, "UPDATE sandtrail.api_keys SET revoked_at = coalesce(revoked_at, now()) WHERE id = $1 RETURNING "+apiKeyColumns, id)
}

func (s *Store) changeAPIKey(ctx context.Context, sql string, args ...any) (key APIKey, err error) {
	err = s.administer(ctx, func(tx pgx.Tx) error {
		key, err = collectAPIKey(tx.Query(ctx, sql, args...))
		return err
	})
	return key, err
}

// collectAPIKey ignores the query's error because pgx reports it again through rows.
func collectAPIKey(rows pgx.Rows, _ error) (APIKey, error) {
	key, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[APIKey])
	if errors.Is(err, pgx.ErrNoRows) {
		err = ErrNoAPIKey
	}
	return key, err
}
