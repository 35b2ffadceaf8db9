package console_test

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"

	"github.com/oauth2-proxy/mockoidc"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
)

func singleSignOn(t *testing.T, r *rig) {
	provider, err := mockoidc.Run()
	testenv.Must(t, err)
	t.Cleanup(func() { _ = provider.Shutdown() })
	// The replica must know the proxy's address before it starts.
	front := newProxy(t, new(url.URL))
	config := writeFiles(t, map[string]string{"config.yaml": fmt.Sprintf(
		"api: {sso: {issuer: %q, client_id: %q, client_secret: %q, url: %q, request_scopes: [email, groups], groups: [{group: auditors, tenant: %s, scopes: [audit]}]}}",
		provider.Issuer(), provider.ClientID, provider.ClientSecret, front.url, r.tenant)})
	front.target.Store(r.serve("--config", config+"/config.yaml"))

	b := r.browser.open(t, front, "")
	for _, group := range []string{"students", "auditors"} {
		provider.QueueUser(&mockoidc.MockUser{Subject: "1", Email: "user@example.com", EmailVerified: true, Groups: []string{group}})
	}
	b.use("Sign in with single sign-on")
	b.shows("[role=alert]", "is in no group that has access")
	b.inspect("single-sign-on")
	b.use("Sign in with single sign-on")
	b.shows(".who", "user@example.com")
	b.shows("main", "No jobs yet")
	equal(t, "the address, without the token", b.eval("location.hash"), "#/")

	b.follow("Sign out")
	testenv.Await(t, "the revocation", func() bool {
		return testenv.Query[int](t, r.Store, "SELECT count(*) FROM audit.changes WHERE what = 'key_revoked' AND tenant = $1", r.tenant) == 1
	})
	b.press("#key", r.key()+"\r")
	b.shows(".who", "operator")
	b.refuse("/auth/logout", http.StatusBadGateway)
	b.follow("Sign out")
	b.shows("[role=alert]", "the server did not confirm it")
}
