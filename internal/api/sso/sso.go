// Package sso learns from an OpenID Connect provider who a person is, and from their groups what they may do.
package sso

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/store"
)

// ErrRefused marks an error whose text may be shown to the person who tried to sign in.
var ErrRefused = errors.New("single sign-on refused")

// Provider is safe for concurrent use. It is first contacted when it is needed, so its outage stops no API key.
type Provider struct {
	settings   settings.SSO
	client     *http.Client
	discovered atomic.Pointer[oidc.Provider]
}

// New checks the groups. It returns nil if single sign-on is off.
func New(s settings.SSO) (*Provider, error) {
	for i, g := range s.Groups {
		if err := apikey.Validate(store.APIKey{Tenant: g.Tenant, Actor: "anyone", Scopes: scopesOf(g)}); err != nil {
			return nil, fmt.Errorf("api.sso.groups[%d]: %w", i, err)
		} else if g.Group == "" {
			return nil, fmt.Errorf("api.sso.groups[%d]: group: give the name that the provider uses", i)
		}
	}
	if s.Issuer == "" {
		return nil, nil //nolint:nilnil // See above.
	}
	return &Provider{settings: s, client: &http.Client{Timeout: 10 * time.Second}}, nil
}

func (p *Provider) discover(ctx context.Context) (*oidc.Provider, error) {
	if known := p.discovered.Load(); known != nil {
		return known, nil
	}
	found, err := oidc.NewProvider(oidc.ClientContext(ctx, p.client), p.settings.Issuer)
	if err != nil {
		return nil, fmt.Errorf("ask the provider %s: %w", p.settings.Issuer, err)
	}
	p.discovered.Store(found)
	return found, nil
}

func (p *Provider) oauth(provider *oidc.Provider) *oauth2.Config {
	return &oauth2.Config{
		ClientID: p.settings.ClientID, ClientSecret: p.settings.ClientSecret, Endpoint: provider.Endpoint(),
		RedirectURL: strings.TrimRight(p.settings.URL, "/") + "/auth/callback", Scopes: append([]string{oidc.ScopeOpenID}, p.settings.RequestScopes...),
	}
}

// Login is one sign-in in a browser, which must keep it until the provider answers.
type Login struct {
	State, Nonce, Verifier string
	// Tenant is the one that the person chose, if any.
	Tenant string
}

// Begin returns a new login, and the provider's page for it.
func (p *Provider) Begin(ctx context.Context, tenant string) (login Login, page string, err error) {
	provider, err := p.discover(ctx)
	if err != nil {
		return login, "", err
	}
	login = Login{oauth2.GenerateVerifier(), oauth2.GenerateVerifier(), oauth2.GenerateVerifier(), tenant}
	return login, p.oauth(provider).AuthCodeURL(login.State, oidc.Nonce(login.Nonce), oauth2.S256ChallengeOption(login.Verifier)), nil
}

// Finish redeems the provider's code, and returns the key that the person is due.
func (p *Provider) Finish(ctx context.Context, login Login, code string) (store.APIKey, error) {
	provider, err := p.discover(ctx)
	if err != nil {
		return store.APIKey{}, err
	}
	tokens, err := p.oauth(provider).Exchange(oidc.ClientContext(ctx, p.client), code, oauth2.VerifierOption(login.Verifier))
	if err != nil {
		return store.APIKey{}, fmt.Errorf("redeem the code: %w", err)
	}
	raw, _ := tokens.Extra("id_token").(string)
	token, err := provider.Verifier(&oidc.Config{ClientID: p.settings.ClientID}).Verify(ctx, raw)
	if err != nil {
		return store.APIKey{}, fmt.Errorf("check the ID token: %w", err)
	} else if token.Nonce != login.Nonce {
		return store.APIKey{}, fmt.Errorf("%w: the provider's answer is for another sign-in", ErrRefused)
	}
	return p.keyFor(token, login.Tenant, time.Now().Add(time.Duration(p.settings.Session)))
}

// Check verifies a JWT that the provider signed, and returns the key that its bearer is due until it expires.
func (p *Provider) Check(ctx context.Context, raw string) (store.APIKey, error) {
	provider, err := p.discover(ctx)
	if err != nil {
		return store.APIKey{}, err
	}
	token, err := provider.Verifier(&oidc.Config{SkipClientIDCheck: true}).Verify(ctx, raw)
	if err != nil {
		return store.APIKey{}, fmt.Errorf("%w: the token is not a current one of %s", ErrRefused, p.settings.Issuer)
	}
	if !slices.ContainsFunc(token.Audience, func(a string) bool { return a != "" && (a == p.settings.ClientID || a == p.settings.Audience) }) {
		return store.APIKey{}, fmt.Errorf("%w: the token is meant for %.100q", ErrRefused, token.Audience)
	}
	return p.keyFor(token, "", token.Expiry)
}
