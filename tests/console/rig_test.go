// Package console tests the web console in Chromium, on a real fleet. Every tab reaches the API through a reverse proxy
// with TLS, under a path of its own.
package console_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/sync/errgroup"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestConsole(t *testing.T) {
	shared := newRig(t)
	// These need a fleet without workers, and then one whose only worker they may kill.
	t.Run("empty fleet and lost worker", func(t *testing.T) { emptyFleetAndLostWorker(t, shared.of(t)) })
	shared.Worker("run", "--slots", "16")
	// A tab mostly waits for polls, so more are open at once than t.Parallel would allow on a small machine.
	var tabs errgroup.Group
	tabs.SetLimit(5)
	for name, test := range map[string]func(*testing.T, *rig){
		"sign in": signIn, "single sign-on": singleSignOn, "scopes": scopes, "live job": liveJob, "outage": outage, "much output": muchOutput,
		"job content": jobContent, "run": runAndRunAgain, "repository": repository, "batch": batchWithReusedKeys, "gradebook": gradebook, "many tests": manyTests,
		"search": search, "record": record, "workspace": workspace,
	} {
		tabs.Go(func() error {
			t.Run(name, func(t *testing.T) { test(t, shared.of(t)) })
			return nil
		})
	}
	testenv.Must(t, tabs.Wait())
}

// rig is a fleet with an API, and a browser.
type rig struct {
	testenv.Fleet
	api     *url.URL
	browser *browser
	// login is the API's URL of the database, which has only the API's role.
	login string
	// tenant is the subtest's own.
	tenant string
	// repository is the URL of one that jobs may check out.
	repository string
}

func newRig(t *testing.T) *rig {
	repository, variables := serveRepository(t)
	variables = append(variables, "SANDTRAIL_LEDGER_KEY="+t.TempDir()+"/ledger.key", "SANDTRAIL_MEMORY_BUDGET=256GiB", "SANDTRAIL_LEDGER_WITNESSES="+brokenWitness(t))
	r := &rig{Fleet: *testenv.NewFleet(t, variables...), repository: repository}
	r.OK("worker", "keys", "ledger", "create")
	r.login = testenv.Login(t, r.Store, r.DatabaseURL, "api")
	r.api, r.browser = r.serve(), startBrowser(t)
	return r
}

const witnessName = "witness.example.com"

// brokenWitness returns the setting for a witness that answers every request with a fault.
func brokenWitness(t *testing.T) string {
	_, key, err := note.GenerateKey(rand.Reader, witnessName)
	testenv.Must(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	t.Cleanup(server.Close)
	return server.URL + " " + key
}

// of returns the rig for a subtest, with a tenant of its own.
func (r rig) of(t *testing.T) *rig {
	r.T, r.tenant = t, "team-"+strings.ToLower(rand.Text()[:6])
	r.Shell = r.With("SANDTRAIL_TENANT=" + r.tenant)
	r.Client = r.Tenant(r.tenant)
	return &r
}

// serve starts a replica of the API.
func (r *rig) serve(flags ...string) *url.URL {
	served, _ := r.With("SANDTRAIL_DATABASE_URL=" + r.login).API(flags...)
	address, err := url.Parse(served)
	testenv.Must(r.T, err)
	return address
}

// key has every scope, unless some are given.
func (r *rig) key(scopes ...apikey.Scope) string {
	if scopes == nil {
		scopes = apikey.Scopes
	}
	_, token, err := apikey.Create(r.T.Context(), r.Store, store.APIKey{Tenant: r.tenant, Actor: "operator", Scopes: scopes})
	testenv.Must(r.T, err)
	return token
}

// signedIn opens a tab with a new key that has every scope.
func (r *rig) signedIn() *tab {
	b := r.browser.open(r.T, newProxy(r.T, r.api), "#key="+r.key())
	b.shows(".who", r.tenant)
	return b
}

func (r *rig) batch(jobs ...job.Job) client.Batch {
	batch, err := r.Client.SubmitBatch(r.T.Context(), jobs)
	testenv.Must(r.T, err)
	for _, id := range batch.Jobs {
		r.Result(id)
	}
	return batch
}

// endless starts a job that goes on after a command, until the test ends.
func (r *rig) endless(j job.Job) job.ID {
	j.Cmd, j.Limits.Wall = j.Cmd+"\nsleep 1000", job.Duration(5*testenv.Patience)
	id := r.Submit(j)
	r.T.Cleanup(func() { _, _ = r.Client.Cancel(context.Background(), job.Filter{IDs: []job.ID{id}}) })
	return id
}

// writeFiles returns a new folder.
func writeFiles(t testing.TB, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		testenv.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		testenv.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}

func short(id job.ID) string { return id.String()[24:] }

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.500s, want %.500s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func contains(t testing.TB, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s: want %q in %.1500q", what, part, text)
		}
	}
}
