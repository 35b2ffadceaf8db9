package netguard

import (
	"net/http/httptest"
	"strings"
	"testing"
)

func TestWhatACredentialIsFor(t *testing.T) {
	const fetch, push = "/info/refs?service=git-upload-pack", "/info/refs?service=git-receive-pack"
	bound, readOnly := Credential{Repositories: []string{"team/*", "solo.git"}}, Credential{ReadOnly: true}
	own, public, withSubmodules := &Repository{Credential: "c"}, &Repository{}, &Repository{Credential: "c", Submodules: true}
	for _, c := range []struct {
		credential Credential
		named      *Repository
		// want is a part of the reason, "public" or "allowed".
		request, want string
	}{
		{Credential{}, nil, "DELETE /anything", "allowed"},
		{readOnly, nil, "GET /api/issues", "allowed"},
		{readOnly, nil, "POST /api/issues", "read-only"},
		{readOnly, nil, "POST /team/app/git-upload-pack", "allowed"},
		{readOnly, nil, "POST /api/issues%3F/git-upload-pack%2F", "read-only"},
		{readOnly, nil, "GET /team/app" + push, "read-only"},
		{readOnly, nil, "POST /team/app/git-receive-pack", "read-only"},
		{bound, nil, "GET /team/app.git" + push, "allowed"},
		{bound, nil, "GET /solo" + fetch, "allowed"},
		{bound, nil, "GET /team/app/nested" + fetch, "not for the repository"},
		{bound, nil, "GET /teams/app" + fetch, "not for the repository"},
		{bound, nil, "GET /team/a%2Fb" + fetch, "only for git's"},
		{bound, nil, "GET /team/app/archive/main.zip", "only for git's"},
		{bound, nil, "GET /team/app" + fetch + "&service=git-receive-pack", "only for git's"},
		{bound, withSubmodules, "GET /team/lib" + fetch, "allowed"},
		{bound, withSubmodules, "GET /others/lib" + fetch, "public"},
		{Credential{}, own, "POST /git-receive-pack", "allowed"},
		{Credential{}, own, "GET /-other" + fetch, "only git's"},
		{Credential{}, own, "GET /settings", "only git's"},
		{Credential{}, public, "GET " + fetch, "public"},
		{Credential{}, public, "GET " + push, "needs a credential"},
	} {
		method, target, _ := strings.Cut(c.request, " ")
		got, isPublic := c.credential.decideScope(httptest.NewRequestWithContext(t.Context(), method, target, nil), c.named)
		if got == "" {
			got = map[bool]string{true: "public", false: "allowed"}[isPublic]
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s with %+v for %+v: got %q, want %q", c.request, c.credential, c.named, got, c.want)
		}
	}
}
