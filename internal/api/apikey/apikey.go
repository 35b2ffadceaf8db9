// Package apikey makes, finds and revokes the keys of the HTTP API. Only their hashes are stored.
package apikey

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// A token is the prefix, which holds the format's version, the key's id, an underscore and a secret.
const (
	prefix   = "sandtrail1_"
	idLength = 10
)

// ErrUnknown says that there is no such key.
var ErrUnknown = errors.New("no such key")

// Scope is something that a key may do. None implies another.
type Scope string

// The scopes.
const (
	Submit Scope = "submit"
	Read   Scope = "read"
	Audit  Scope = "audit"
	Admin  Scope = "admin"
)

// Scopes is all of them.
var Scopes = []Scope{Submit, Read, Audit, Admin}

// State says whether a key is accepted, on the database's clock.
type State string

// The states.
const (
	Active  State = "active"
	Expired State = "expired"
	Revoked State = "revoked"
)

// Key is all that is known of a key but its secret. The Tenant store.AnyTenant reads the jobs of all.
type Key struct {
	ID        string     `json:"id"`
	Tenant    string     `json:"tenant"`
	Actor     string     `json:"actor"`
	Scopes    []Scope    `json:"scopes"`
	State     State      `json:"state"`
	CreatedAt time.Time  `json:"created_at"`
	ExpiresAt *time.Time `json:"expires_at"`
}

const columns = `id, tenant, actor, scopes,
	CASE WHEN revoked_at IS NOT NULL THEN 'revoked' WHEN expires_at <= now() THEN 'expired' ELSE 'active' END,
	created_at AT TIME ZONE 'UTC', expires_at AT TIME ZONE 'UTC'`

// Has reports whether the key has a scope.
func (k Key) Has(scope Scope) bool { return slices.Contains(k.Scopes, scope) }

// Digest is what is stored of a token. Tokens are random, so a slow hash would add nothing.
type Digest [sha256.Size]byte

// DigestOf hashes a token.
func DigestOf(token string) Digest { return sha256.Sum256([]byte(token)) }

// Create stores a key with the Tenant, Actor, Scopes and ExpiresAt of wanted. Its token cannot be had again.
func Create(ctx context.Context, db *pgxpool.Pool, wanted Key) (key Key, token string, err error) {
	if err := wanted.check(); err != nil {
		return key, "", err
	}
	id := strings.ToLower(rand.Text()[:idLength])
	token = prefix + id + "_" + strings.ToLower(rand.Text())
	digest := DigestOf(token)
	scopes := slices.DeleteFunc(slices.Clone(Scopes), func(s Scope) bool { return !wanted.Has(s) })
	key, err = one(db.Query(ctx, `INSERT INTO sandtrail.api_keys (id, sha256, tenant, actor, scopes, expires_at)
		VALUES ($1, $2, $3, $4, $5, $6) RETURNING `+columns, id, digest[:], wanted.Tenant, wanted.Actor, scopes, wanted.ExpiresAt))
	return key, token, err
}

func (k Key) check() error {
	for _, scope := range k.Scopes {
		if !slices.Contains(Scopes, scope) {
			return fmt.Errorf("scopes: %.40q is not one of %s", scope, Scopes)
		}
	}
	switch {
	case len(k.Scopes) == 0:
		return fmt.Errorf("scopes: give one or more of %s", Scopes)
	case k.Tenant != store.AnyTenant:
		return errors.Join(job.ValidateName("tenant", k.Tenant), job.ValidateName("actor", k.Actor))
	case k.Has(Submit):
		return errors.New("scopes: a key for every tenant cannot submit, since each job belongs to one")
	}
	return job.ValidateName("actor", k.Actor)
}

// Find returns a token's key, whatever its state.
func Find(ctx context.Context, db *pgxpool.Pool, digest Digest) (Key, error) {
	return one(db.Query(ctx, "SELECT "+columns+" FROM sandtrail.api_keys WHERE sha256 = $1", digest[:]))
}

// List returns every key, oldest first.
func List(ctx context.Context, db *pgxpool.Pool) ([]Key, error) {
	rows, _ := db.Query(ctx, "SELECT "+columns+" FROM sandtrail.api_keys ORDER BY created_at")
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Key])
}

// Revoke takes a key's id, or its whole token. It is final.
func Revoke(ctx context.Context, db *pgxpool.Pool, name string) (Key, error) {
	id, _, _ := strings.Cut(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(name)), prefix), "_")
	return one(db.Query(ctx, "UPDATE sandtrail.api_keys SET revoked_at = coalesce(revoked_at, now()) WHERE id = $1 RETURNING "+columns, id))
}

func one(rows pgx.Rows, _ error) (Key, error) {
	key, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[Key])
	if errors.Is(err, pgx.ErrNoRows) {
		err = ErrUnknown
	}
	return key, err
}
