package netguard

import (
	"bufio"
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"strings"
	"testing"
)

const token = "sk-canary-0123456789"

// brokered returns a client whose every request goes to the credential's broker.
func brokered(t *testing.T, trusted bool, upstream http.HandlerFunc) (*rig, *http.Client) {
	server := httptest.NewUnstartedServer(upstream)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	c := Credential{URL: strings.Replace(server.URL, "127.0.0.1", "example.com", 1) + "/v1", Header: "Authorization", Value: "Bearer " + token, Tenants: []string{"a"}}
	if trusted {
		c.CA = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	}
	r := newRig(t, Config{Credentials: map[string]Credential{"model": c}}, Rules{Credentials: []string{"model"}, Tenant: "a"})
	return r, &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			return r.connect(func(c Conn) { r.Broker(c, "model") }), nil
		}},
	}
}

func ask(t *testing.T, client *http.Client, method, path string) *http.Response {
	request, err := http.NewRequestWithContext(t.Context(), method, "http://elsewhere.test"+path, nil)
	must(t, err)
	request.Header.Set("Authorization", "the job's own")
	request.Header.Set("Connection", "Authorization")
	response, err := client.Do(request)
	must(t, err)
	return response
}

func answerTo(t *testing.T, client *http.Client, method, path string) string {
	response := ask(t, client, method, path)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return fmt.Sprintf("%d %s%s", response.StatusCode, response.Header.Get("Location"), body)
}

func TestCredential(t *testing.T) {
	proceed := make(chan struct{})
	r, client := brokered(t, true, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/v1/stream":
			fmt.Fprintln(w, "first")
			_ = http.NewResponseController(w).Flush()
			<-proceed
		case "/v1/moved":
			w.Header().Set("Location", "/v1/"+token)
			w.WriteHeader(http.StatusFound)
		default:
			host, _, _ := net.SplitHostPort(r.Host)
			fmt.Fprint(w, host, r.URL, " ", r.Header.Values("Authorization"), r.Header.Get("Authorization") == "Bearer "+token)
		}
	})
	stars := strings.Repeat("*", len(token))
	for request, want := range map[string]string{
		"GET /a?b=c":        "200 example.com/v1/a?b=c [Bearer " + stars + "] true",
		"GET /moved":        "302 /v1/" + stars,
		"TRACE /a":          "403 sandtrail: the method",
		"GET /../admin":     "403 sandtrail: the path",
		"GET /%2e%2E/admin": "403 sandtrail: the path",
		"GET /..;/admin":    "403 sandtrail: the path",
	} {
		if method, path, _ := strings.Cut(request, " "); !strings.HasPrefix(answerTo(t, client, method, path), want) {
			t.Errorf("%s: got %q", request, answerTo(t, client, method, path))
		}
	}
	streaming := ask(t, client, "GET", "/stream")
	defer streaming.Body.Close()
	if line, _ := bufio.NewReader(streaming.Body).ReadString('\n'); line != "first\n" {
		t.Errorf("got %q", line)
	}
	close(proceed)
	for _, e := range r.record() {
		if e.Credential != "model" || e.Destination != "example.com" || e.Closed.IsZero() {
			t.Errorf("got %+v", e)
		}
	}
	if r.session.guard.Permits("b", []string{"model"}) == nil || r.session.guard.Permits("a", []string{"other"}) == nil {
		t.Error("a credential that the tenant was not given was permitted")
	}
}

func TestCredentialNeedsATrustedCertificate(t *testing.T) {
	_, client := brokered(t, false, func(http.ResponseWriter, *http.Request) { t.Error("the request was sent") })
	if got := answerTo(t, client, "GET", "/"); !strings.HasPrefix(got, "502 sandtrail: its certificate is not trusted") {
		t.Errorf("got %q", got)
	}
}

func FuzzRequest(f *testing.F) {
	for _, target := range []string{"/a", "/%2e%2e/a", "http://b.test/..", "*", "//b.test"} {
		f.Add("GET " + target + " HTTP/1.1\r\nHost: a\r\n\r\n")
	}
	f.Fuzz(func(t *testing.T, text string) {
		request, err := http.ReadRequest(bufio.NewReader(strings.NewReader(text)))
		if err == nil && decideRequest(request) == "" && !strings.HasPrefix(path.Clean("/v1"+request.URL.Path)+"/", "/v1/") {
			t.Errorf("%q leaves the base", request.URL.Path)
		}
	})
}

func TestFetch(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/code":
			fmt.Fprint(w, "print(1)")
		case "/large":
			_, _ = w.Write(make([]byte, maxFetchSize+1))
		case "/to":
			http.Redirect(w, r, r.URL.RawQuery, http.StatusFound)
		case "/loop":
			http.Redirect(w, r, "/loop", http.StatusFound)
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	parsed, _ := url.Parse(server.URL)
	base := "http://a.test:" + parsed.Port()
	r := newRig(t, Config{}, Rules{Allow: []string{"a.test:" + parsed.Port()}})
	for path, want := range map[string]string{
		"/code": "print(1)", "/to?" + base + "/code": "print(1)", "/large": "larger than 10 MiB", "/loop": "redirects more", "/gone": "404",
		"/to?http://b.test:" + parsed.Port() + "/code": "denial", "/to?" + server.URL + "/code": "denial", "/to?ftp://a.test/": "denial",
	} {
		content, err := r.Fetch(t.Context(), base+path, true)
		if _, denied := errors.AsType[*Denial](err); denied != (want == "denial") || (!denied && !strings.Contains(fmt.Sprint(string(content), err), want)) {
			t.Errorf("%s: got %.20q, %v", path, content, err)
		}
	}
	if _, err := r.Fetch(t.Context(), base+"/code", false); err == nil || !strings.Contains(err.Error(), "only https") {
		t.Errorf("got %v", err)
	}
}
