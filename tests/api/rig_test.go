// Package api tests the ways in over HTTP, on a real fleet, with an API that has only its own role.
package api_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// TestOnOneFleet has the tests that need jobs to run. Each keeps to tenants of its own.
func TestOnOneFleet(t *testing.T) {
	t.Parallel()
	key := t.TempDir() + "/ledger.key"
	shared := newRig(t, "SANDTRAIL_LEDGER_KEY="+key, "SANDTRAIL_CEILINGS_MEMORY=2GiB", "SANDTRAIL_MEMORY_BUDGET=64GiB")
	shared.publicKey = strings.TrimSpace(shared.OK("worker", "keys", "ledger", "create"))
	worker := shared.Start("worker", "run", "--slots", "16")
	shared.url, _ = shared.serve()
	worker.AwaitStderr("worker ready")
	for name, test := range map[string]func(*testing.T, *rig){
		"client direct": func(t *testing.T, r *rig) { conform(t, r, false) },
		"client HTTP":   func(t *testing.T, r *rig) { conform(t, r, true) },
		"batches":       batches, "files": files, "policy": policy, "audit": auditRecord, "tenants": tenantsAreApart,
		"runtimes": runtimeVersions, "resume": resume, "slow reader": slowReader, "example": example,
		"judge0": judge0Verdicts, "judge0 batch": judge0Batch, "judge0 requests": judge0Requests, "judge0 multi-file": judge0MultiFile,
		"judge0 client": judge0OfficialClient, "mcp": mcpTools, "reads": readsAreRecorded, "stored jobs": storedJobs,
		"audit with a key": auditWithAKey, "erasure with a key": erasureWithAKey, "search": searchPages, "siem": followEvents, "sso": singleSignOn,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := *shared
			r.T = t
			test(t, &r)
		})
	}
}

// rig is a fleet, and the URL of its API once it has one.
type rig struct {
	testenv.Fleet
	login, url, publicKey string
}

// Webhooks may reach 127.0.0.1, and no other address of loopback.
func newRig(t *testing.T, variables ...string) *rig {
	r := &rig{Fleet: *testenv.NewFleet(t, append(variables, "SANDTRAIL_NETGUARD_ALLOW_ADDRESSES=127.0.0.1/32")...)}
	r.logInAs("sandtrail_api")
	return r
}

// logInAs makes the database user of the rig's later replicas.
func (r *rig) logInAs(roles string) {
	role := "api_" + strings.ToLower(rand.Text())
	r.exec(fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%[1]s' IN ROLE %s", role, roles))
	login, err := url.Parse(r.DatabaseURL)
	testenv.Must(r.T, err)
	login.User = url.UserPassword(role, role)
	r.login = login.String()
}

// idle returns a fleet with an API and no worker, so that its jobs stay queued.
func idle(t *testing.T, variables ...string) *rig {
	t.Parallel()
	r := newRig(t, variables...)
	r.url, _ = r.serve()
	return r
}

func (r *rig) exec(sql string, args ...any) {
	r.T.Helper()
	_, err := r.Store.DB().Exec(r.T.Context(), sql, args...)
	testenv.Must(r.T, err)
}

// serve starts a replica.
func (r *rig) serve(flags ...string) (string, *testenv.Process) {
	r.T.Helper()
	return r.With("SANDTRAIL_DATABASE_URL=" + r.login).API(flags...)
}

func (r *rig) configFile(yaml string) string {
	file := filepath.Join(r.T.TempDir(), "config.yaml")
	testenv.Must(r.T, os.WriteFile(file, []byte(yaml), 0o600))
	return file
}

// serveWith starts a replica with its own settings, which the rig's later callers use.
func (r *rig) serveWith(yaml string) { r.url, _ = r.serve("--config", r.configFile(yaml)) }

// caller is the holder of a key.
type caller struct {
	t                  testing.TB
	url, token, tenant string
}

// caller makes a key of a new tenant, with every scope.
func (r *rig) caller() caller { return r.key("tenant-"+rand.Text(), apikey.Scopes...) }

func (r *rig) key(tenant string, scopes ...apikey.Scope) caller {
	_, token, err := apikey.Create(r.T.Context(), r.Store, store.APIKey{Tenant: tenant, Actor: "ada", Scopes: scopes})
	testenv.Must(r.T, err)
	return caller{r.T, r.url, token, tenant}
}

func (c caller) variables() []string {
	return []string{"SANDTRAIL_API_URL=" + c.url, "SANDTRAIL_API_KEY=" + c.token, "SANDTRAIL_DATABASE_URL=", "SANDTRAIL_REDIS_URL="}
}

func (c caller) client() *client.Client {
	opened, err := client.Open(c.t.Context(), client.Config{APIURL: c.url, APIKey: c.token})
	testenv.Must(c.t, err)
	c.t.Cleanup(func() { _ = opened.Close() })
	return opened
}

func patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	t.Cleanup(cancel)
	return ctx
}

// stream is an answer whose body has not been read.
type stream struct {
	io.ReadCloser
	status int
	header http.Header
}

// open takes a request as "METHOD /path", and further headers as names and values.
func (c caller) open(line string, body io.Reader, headers ...string) stream {
	c.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(patient(c.t), method, c.url+path, body)
	testenv.Must(c.t, err)
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request) //nolint:bodyclose // The clean-up closes it.
	testenv.Must(c.t, err)
	c.t.Cleanup(func() { _ = response.Body.Close() })
	return stream{response.Body, response.StatusCode, response.Header}
}

type reply struct {
	t      testing.TB
	line   string
	status int
	header http.Header
	body   string
}

func (c caller) do(line, body string, headers ...string) reply {
	c.t.Helper()
	s := c.open(line, strings.NewReader(body), headers...)
	content, err := io.ReadAll(s)
	testenv.Must(c.t, err)
	return reply{c.t, line, s.status, s.header, string(content)}
}

// is checks the status, and that the body holds each of the parts.
func (r reply) is(status int, parts ...string) reply {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("%s: got %d, want %d: %.500s", r.line, r.status, status, r.body)
	}
	for _, part := range parts {
		if !strings.Contains(r.body, part) {
			r.t.Errorf("%s: want %s in %.1500s", r.line, part, r.body)
		}
	}
	return r
}

func decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v: %.500s", err, text)
	}
	return value
}

func encode[T any](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func (c caller) submit(j job.Job) string {
	c.t.Helper()
	return decode[job.Result](c.t, c.do("POST /v1/jobs", encode(j)).is(202).body).ID.String()
}

func (c caller) run(j job.Job) job.Result {
	c.t.Helper()
	return decode[job.Result](c.t, c.do("POST /v1/jobs?wait=true", encode(j)).is(200).body)
}

// endless prints and then runs until it is cancelled, which the test's end does.
func (c caller) endless(cmd string) job.Job {
	label := map[string]string{"endless": rand.Text()}
	cleaner := c.client()
	c.t.Cleanup(func() { _, _ = cleaner.Cancel(context.Background(), job.Filter{Labels: label}) })
	return job.Job{Cmd: cmd + "; sleep 1000", Limits: job.Limits{Wall: job.Duration(5 * testenv.Patience)}, Labels: label}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.500s, want %.500s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}
