package sso

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/store"
)

func (p *Provider) keyFor(token *oidc.IDToken, tenant string, expiry time.Time) (store.APIKey, error) {
	var claims map[string]json.RawMessage
	if err := token.Claims(&claims); err != nil {
		return store.APIKey{}, err
	}
	key, err := grant(p.settings, claims, tenant)
	if err != nil {
		return key, fmt.Errorf("%w: %w", ErrRefused, err)
	}
	key.ExpiresAt = &expiry
	return key, nil
}

// grant returns the scopes of all of a person's groups in one tenant. If none is chosen, it is that of their first group.
func grant(s settings.SSO, claims map[string]json.RawMessage, tenant string) (key store.APIKey, err error) {
	if json.Unmarshal(claims[s.ActorClaim], &key.Actor) != nil || key.Actor == "" {
		return key, fmt.Errorf("the token has no claim %s", s.ActorClaim)
	}
	// Some providers let a person enter any address, and the record would then name someone else.
	if s.ActorClaim == "email" && strings.Trim(string(claims["email_verified"]), `"`) == "false" {
		return key, fmt.Errorf("the provider has not verified the address %s", key.Actor)
	}
	groups := make([]string, 1)
	if claim := claims[s.GroupsClaim]; json.Unmarshal(claim, &groups[0]) != nil && json.Unmarshal(claim, &groups) != nil {
		return key, fmt.Errorf("the token has no claim %s that lists groups", s.GroupsClaim)
	}
	for _, g := range s.Groups {
		if slices.Contains(groups, g.Group) && (tenant == "" || tenant == g.Tenant) {
			tenant, key.Tenant, key.Scopes = g.Tenant, g.Tenant, append(key.Scopes, scopesOf(g)...)
		}
	}
	if key.Tenant == "" && tenant != "" {
		return key, fmt.Errorf("%s is in no group that has access to the tenant %.80q", key.Actor, tenant)
	} else if key.Tenant == "" {
		return key, fmt.Errorf("%s is in no group that has access", key.Actor)
	}
	return key, apikey.Validate(key)
}

func scopesOf(g settings.SSOGroup) (scopes []apikey.Scope) {
	for _, name := range g.Scopes {
		scopes = append(scopes, apikey.Scope(strings.ToLower(strings.TrimSpace(name))))
	}
	return scopes
}
