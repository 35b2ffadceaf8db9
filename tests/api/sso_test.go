package api_test

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/oauth2-proxy/mockoidc"

	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// identityProvider is a server of an OpenID Connect library, which signs in whoever was queued.
type identityProvider struct{ *mockoidc.MockOIDC }

// serveWithSSO starts a provider and a replica that trusts it. groups is the setting of that name, as YAML.
func (r *rig) serveWithSSO(groups string) identityProvider {
	provider, err := mockoidc.Run()
	testenv.Must(r.T, err)
	r.T.Cleanup(func() { _ = provider.Shutdown() })
	// The replica must know its own address before it listens, so a proxy stands in front.
	var behind atomic.Pointer[url.URL]
	front := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(p *httputil.ProxyRequest) { p.SetURL(behind.Load()) }})
	r.T.Cleanup(front.Close)
	r.serveWith(fmt.Sprintf("api: {sso: {issuer: %q, client_id: %q, client_secret: %q, url: %q, audience: sandtrail-api, request_scopes: [email, groups], groups: %s}}",
		provider.Issuer(), provider.ClientID, provider.ClientSecret, front.URL, groups))
	replica, err := url.Parse(r.url)
	testenv.Must(r.T, err)
	behind.Store(replica)
	r.url = front.URL
	return identityProvider{provider}
}

// browse follows redirects with its own cookies, and returns the fragment with which it reaches the console.
func browse(t *testing.T, address string) url.Values {
	jar, _ := cookiejar.New(nil)
	request, err := http.NewRequestWithContext(patient(t), http.MethodGet, address, nil)
	testenv.Must(t, err)
	response, err := (&http.Client{Jar: jar}).Do(request)
	testenv.Must(t, err)
	defer response.Body.Close()
	equal(t, "where the sign-in ends", response.Request.URL.Path, "/console/")
	outcome, err := url.ParseQuery(response.Request.URL.EscapedFragment())
	testenv.Must(t, err)
	return outcome
}

func singleSignOn(t *testing.T, r *rig) {
	caller{t: t, url: r.url}.do("GET /auth/methods", "").is(200, `"sso":false`)
	school := "school-" + rand.Text()
	provider := r.serveWithSSO(fmt.Sprintf(`[{group: teachers, tenant: %s, scopes: [read]}, {group: Graders, tenant: %[1]s, scopes: [submit]},
  {group: compliance, tenant: "*", scopes: [audit]}]`, school))
	with := func(token string) caller { return caller{t: t, url: r.url, token: token} }
	with("").do("GET /auth/methods", "").is(200, `"sso":true`)
	signIn := func(query string, groups ...string) url.Values {
		provider.QueueUser(&mockoidc.MockUser{Subject: "1", Email: "carol@example.com", EmailVerified: true, Groups: groups})
		return browse(t, r.url+"/auth/login"+query)
	}

	carol := with(signIn("", "compliance", "Graders", "teachers").Get("token"))
	key := decode[store.APIKey](t, carol.do("GET /v1/key", "").is(200).body)
	equal(t, "the key", fmt.Sprint(key.Tenant, " ", key.Actor, key.Scopes), school+" carol@example.com[submit read]")
	id := carol.run(job.Job{Cmd: ":"}).ID.String()
	auditor := with(signIn("?tenant=*", "compliance", "teachers").Get("token"))
	auditor.do("GET /v1/audit/jobs?key_id="+key.ID, "").is(200, id, `"actor":"carol@example.com"`)
	auditor.do("GET /v1/audit/changes?subject="+key.ID, "").is(200, `"actor":"single sign-on"`, `"what":"key_created"`)
	auditor.do("GET /v1/jobs/"+id, "").is(403)

	// Signing out revokes the key of that sign-in, and no ordinary key.
	ordinary := r.key(school, apikey.Read)
	with("").do("POST /auth/logout", "").is(401)
	ordinary.do("POST /auth/logout", "").is(204)
	carol.do("POST /auth/logout", "").is(204)
	testenv.Await(t, "the sign-out", func() bool { return carol.do("GET /v1/key", "").status == 401 })
	revoked := decode[struct{ Changes []query.Change }](t, auditor.do("GET /v1/audit/changes?what=key_revoked&tenant="+school, "").is(200).body).Changes
	if len(revoked) != 1 || revoked[0].Subject != key.ID || revoked[0].Actor != key.Actor {
		t.Errorf("the revocations: %+v", revoked)
	}

	refused := func(outcome url.Values, reason string) {
		t.Helper()
		if outcome.Has("token") || !strings.Contains(outcome.Get("sso_error"), reason) {
			t.Errorf("want %q, got %v", reason, outcome)
		}
	}
	refused(signIn("", "students"), "is in no group that has access")
	refused(signIn("?tenant=other", "teachers"), `is in no group that has access to the tenant "other"`)
	refused(signIn(""), "no claim groups")
	refused(browse(t, r.url+"/auth/callback?state=&code=x"), "did not begin the sign-in")

	stranger, err := mockoidc.RandomKeypair(2048)
	testenv.Must(t, err)
	sign := func(signer *mockoidc.Keypair, changes jwt.MapClaims) caller {
		claims := jwt.MapClaims{"iss": provider.Issuer(), "aud": "sandtrail-api", "exp": time.Now().Add(1000 * time.Hour).Unix(), "email": "dave@example.com", "groups": "teachers"}
		maps.Copy(claims, changes)
		token, err := signer.SignJWT(claims)
		testenv.Must(t, err)
		return with(token)
	}
	dave := sign(provider.Keypair, nil)
	dave.do("GET /v1/jobs/"+id, "").is(200)
	dave.do("POST /v1/jobs", `{"cmd": ":"}`).is(403)
	sign(stranger, nil).do("GET /v1/key", "").is(401, "not a current one")
	for reason, changes := range map[string]jwt.MapClaims{
		"not a current one": {"exp": time.Now().Add(-time.Minute).Unix()}, "not a current one of": {"iss": "https://other.example"},
		"meant for": {"aud": "another-program"}, "not verified": {"email_verified": false}, "no group": {"groups": []string{"Teachers"}}, "no claim email": {"email": nil},
	} {
		sign(provider.Keypair, changes).do("GET /v1/key", "").is(401, reason)
	}
	key = decode[store.APIKey](t, dave.do("GET /v1/key", "").is(200).body)
	equal(t, "a key outlasts a day", key.ExpiresAt.Sub(key.CreatedAt) > 24*time.Hour, false)
	r.OK("worker", "keys", "revoke", key.ID)
	testenv.Await(t, "the revocation", func() bool { return dave.do("GET /v1/key", "").status == 401 })

	for yaml, complaint := range map[string]string{
		`{issuer: "http://idp.example", client_id: a, groups: [{group: g, tenant: t, scopes: [read]}]}`:  "api.sso.issuer",
		`{issuer: "https://idp.example", client_id: a, groups: [{group: g, tenant: t, scopes: [root]}]}`: "api.sso.groups[0]: scopes",
		`{issuer: "https://idp.example", client_id: a}`:                                                  "api.sso.groups",
	} {
		fails(t, r.Run("worker", "api", "--listen", "127.0.0.1:0", "--config", r.configFile("api: {sso: "+yaml+"}")), 1, complaint)
	}
}
