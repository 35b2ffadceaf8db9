package settings

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

// SSO holds the settings of single sign-on with OpenID Connect. It is off if Issuer is empty.
type SSO struct {
	Issuer       string `json:"issuer"`
	ClientID     string `json:"client_id"`
	ClientSecret string `json:"client_secret"`
	// URL is where browsers reach the API. Without it, only the provider's own tokens are taken.
	URL string `json:"url"`
	// Audience is what a bearer token may be meant for, besides ClientID.
	Audience string `json:"audience"`
	// RequestScopes are asked of the provider, besides openid.
	RequestScopes []string `json:"request_scopes"`
	ActorClaim    string   `json:"actor_claim"`
	GroupsClaim   string   `json:"groups_claim"`
	// Session is how long a sign-in in the browser lasts.
	Session job.Duration `json:"session"`
	Groups  []SSOGroup   `json:"groups"`
}

// SSOGroup gives the members of one of the provider's groups some scopes in a tenant.
type SSOGroup struct {
	Group  string   `json:"group"`
	Tenant string   `json:"tenant"`
	Scopes []string `json:"scopes"`
}

func (s *SSO) defaults() {
	s.ActorClaim, s.GroupsClaim, s.Session = "email", "groups", job.Duration(8*time.Hour)
}

func (s *SSO) check() error {
	if s.RequestScopes == nil {
		s.RequestScopes = []string{"email", "profile"}
	}
	if s.Issuer == "" && s.ClientID == "" && s.URL == "" && len(s.Groups) == 0 {
		return nil
	}
	switch {
	case s.ClientID == "":
		return errors.New("api.sso.client_id: give the id under which the provider knows Sandtrail")
	case len(s.Groups) == 0:
		return errors.New("api.sso.groups: give at least one group, or nobody can sign in")
	case s.Session < job.Duration(time.Minute) || s.Session > job.Duration(24*time.Hour):
		return errors.New("api.sso.session: must be from 1m to 24h")
	case s.URL != "":
		return errors.Join(checkSecureURL("api.sso.issuer", s.Issuer), checkSecureURL("api.sso.url", s.URL))
	}
	return checkSecureURL("api.sso.issuer", s.Issuer)
}

func checkSecureURL(setting, text string) error {
	if u, err := url.Parse(text); err == nil && u.Host != "" && u.User == nil && u.RawQuery == "" {
		address, _ := netip.ParseAddr(u.Hostname())
		if u.Scheme == "https" || (u.Scheme == "http" && (address.IsLoopback() || u.Hostname() == "localhost")) {
			return nil
		}
	}
	return fmt.Errorf("%s: %.100q must be an https URL, or http on loopback", setting, text)
}
