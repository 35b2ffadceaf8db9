package api_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
)

func TestCORS(t *testing.T) {
	const origin, allowOrigin = "https://ide.example.com", "Access-Control-Allow-Origin"
	r := idle(t)
	preflight := func(path, from string) reply {
		return caller{t: t, url: r.url}.do("OPTIONS "+path, "",
			"Origin", from, "Access-Control-Request-Method", "POST", "Access-Control-Request-Headers", "content-type,x-auth-token")
	}
	equal(t, "by default", preflight("/judge0/submissions", origin).is(401).header.Get(allowOrigin), "")

	r.serveWith("api: {cors_origins: ['http://localhost:3000', '" + origin + "']}")
	for _, path := range []string{"/judge0/submissions/?wait=true", "/v1/jobs"} {
		got := preflight(path, origin).is(204).header
		equal(t, path, got.Get(allowOrigin), origin)
		equal(t, "allowed headers", got.Get("Access-Control-Allow-Headers"), "content-type,x-auth-token")
		equal(t, "cookies", got.Get("Access-Control-Allow-Credentials"), "")
		equal(t, "another origin", preflight(path, "https://other.example.com").header.Get(allowOrigin), "")
	}
	c, nobody := r.caller(), caller{t: t, url: r.url}
	equal(t, "an answer", c.do("GET /judge0/languages", "", "Origin", origin).is(200).header.Get(allowOrigin), origin)
	equal(t, "a refusal", nobody.do("GET /v1/jobs", "", "Origin", origin).is(401).header.Get(allowOrigin), origin)
	equal(t, "the console", nobody.do("GET /console/", "", "Origin", origin).is(200).header.Get(allowOrigin), "")

	request, err := http.NewRequestWithContext(patient(t), http.MethodGet, r.url+"/v1/jobs", nil)
	testenv.Must(t, err)
	request.Host = strings.Repeat("a", 26) + ".localhost"
	request.Header.Set("Origin", origin)
	preview, err := http.DefaultClient.Do(request)
	testenv.Must(t, err)
	defer preview.Body.Close()
	equal(t, "an unknown preview", preview.StatusCode, 404)
	equal(t, "a preview", preview.Header.Get(allowOrigin), "")
}
