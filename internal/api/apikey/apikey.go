// Package apikey defines the tokens and scopes of the HTTP API's keys. Only a token's hash is stored.
package apikey

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// A token consists of the prefix, the key's id, an underscore and a random secret. The prefix carries the format's
// version.
const (
	prefix   = "sandtrail1_"
	idLength = 10
)

// Scope is a group of routes that a key may call. No scope implies another.
type Scope = store.APIKeyScope

// The scopes.
const (
	Submit Scope = "submit"
	Read   Scope = "read"
	Audit  Scope = "audit"
	Admin  Scope = "admin"
	Erase  Scope = "erase"
)

// Scopes lists every scope.
var Scopes = []Scope{Submit, Read, Audit, Admin, Erase}

// Digest is the stored hash of a token. Tokens are random, so a slow password hash would add nothing.
type Digest [sha256.Size]byte

// DigestOf hashes a token.
func DigestOf(token string) Digest { return sha256.Sum256([]byte(token)) }

// Create stores a new key with the Tenant, Actor, Scopes and ExpiresAt of wanted. The token is returned only here.
func Create(ctx context.Context, db *store.Store, wanted store.APIKey) (key store.APIKey, token string, err error) {
	if key, token, err = New(wanted); err == nil {
		key, err = db.AddAPIKey(ctx, key, DigestOf(token))
	}
	return key, token, err
}

// New is Create without storing the key.
func New(wanted store.APIKey) (key store.APIKey, token string, err error) {
	if err := Validate(wanted); err != nil {
		return key, "", err
	}
	wanted.ID = strings.ToLower(rand.Text()[:idLength])
	wanted.Scopes = slices.DeleteFunc(slices.Clone(Scopes), func(s Scope) bool { return !wanted.HasScope(s) })
	return wanted, prefix + wanted.ID + "_" + strings.ToLower(rand.Text()), nil
}

// Validate checks a key's Tenant, Actor and Scopes.
func Validate(k store.APIKey) error {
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
	case k.HasScope(Submit):
		return errors.New("scopes: a key for every tenant cannot submit, since each job belongs to one")
	}
	return job.ValidateName("actor", k.Actor)
}

// Revoke permanently revokes the key that name identifies, either by its id or by its whole token.
func Revoke(ctx context.Context, db *store.Store, name string) (store.APIKey, error) {
	id, _, _ := strings.Cut(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(name)), prefix), "_")
	return db.RevokeAPIKey(ctx, id)
}
