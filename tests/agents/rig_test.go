// Package agents tests what agent frameworks use: E2B's protocol with its own unchanged SDKs, cells, and MCP over HTTP.
package agents_test

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/store"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// TestAgents has a fleet whose requests go to two replicas in turn. Each test keeps to a tenant of its own.
func TestAgents(t *testing.T) {
	keys := t.TempDir()
	fleet := testenv.NewFleet(t,
		"SANDTRAIL_LEDGER_KEY="+keys+"/ledger", "SANDTRAIL_LEDGER_PUBLIC_KEY="+keys+"/ledger.pub", "SANDTRAIL_SECRETS_KEY="+keys+"/secrets",
		"SANDTRAIL_MEMORY_BUDGET=64GiB", "SANDTRAIL_WORKSPACES_MAX=64", "SANDTRAIL_LEASE=1m", "SANDTRAIL_IMAGES_ALLOW=sandtrail/node",
		"SANDTRAIL_NETGUARD_ALLOW=one.test,two.test", "SANDTRAIL_NETGUARD_HOSTS=one.test=127.0.0.1,two.test=127.0.0.1",
		"SANDTRAIL_NETGUARD_ALLOW_ADDRESSES=127.0.0.1", "SANDTRAIL_NETGUARD_PROXY="+startInternet(t), "no_proxy=*")
	fleet.OK("worker", "keys", "ledger", "create")
	fleet.OK("worker", "keys", "secrets", "create")
	fleet.With("SANDTRAIL_DATABASE_URL="+testenv.Login(t, fleet.Store, fleet.DatabaseURL, "worker")).Worker("run", "--slots", "8")
	apiURL := startReplicas(t, fleet)
	t.Run("all", func(t *testing.T) {
		for name, test := range map[string]func(*tenant){
			"python SDK": pythonSDK, "javascript SDK": javaScriptSDK, "E2B example": e2bExample, "OpenAI example": openAIExample,
			"record": record, "tokens": tokens, "requests": badRequests, "cells": cells, "stopped cells": stoppedCells, "MCP": mcpOverHTTP,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				own := &tenant{T: t, fleet: *fleet, name: "tenant-" + rand.Text(), apiURL: apiURL}
				own.fleet.T, own.key = t, own.newKey(own.name, apikey.Submit, apikey.Read)
				test(own)
			})
		}
	})
	fleet.OK("audit", "verify")
}

// startInternet returns the URL of a proxy that answers each connection by itself, with the name that was asked for.
func startInternet(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
		if request, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
			fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(request.Host), request.Host)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func startReplicas(t *testing.T, fleet *testenv.Fleet) (apiURL string) {
	var (
		replicas [2]*url.URL
		turn     atomic.Uint32
	)
	balancer := httptest.NewServer(&httputil.ReverseProxy{FlushInterval: -1, Rewrite: func(p *httputil.ProxyRequest) {
		p.SetURL(replicas[turn.Add(1)%2])
		p.Out.Host = p.In.Host
	}})
	t.Cleanup(balancer.Close)
	t.Cleanup(balancer.CloseClientConnections)
	shell := fleet.With("SANDTRAIL_DATABASE_URL="+testenv.Login(t, fleet.Store, fleet.DatabaseURL, "api"),
		"SANDTRAIL_API_PREVIEW_URL="+strings.Replace(balancer.URL, "127.0.0.1", "*.localhost", 1))
	for i := range replicas {
		address, _ := shell.API()
		replicas[i], _ = url.Parse(address)
	}
	return balancer.URL
}

// tenant is one test, and its key.
type tenant struct {
	*testing.T
	fleet             testenv.Fleet
	name, apiURL, key string
}

func (t *tenant) newKey(name string, scopes ...apikey.Scope) string {
	_, token, err := apikey.Create(t.Context(), t.fleet.Store, store.APIKey{Tenant: name, Actor: "ada", Scopes: scopes})
	testenv.Must(t, err)
	return token
}

func (t *tenant) patient() context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 5*testenv.Patience) // A whole suite has many waits.
	t.Cleanup(cancel)
	return ctx
}

// program runs one that must succeed, with the three variables that point E2B's SDKs at the fleet.
func (t *tenant) program(dir string, variables []string, words ...string) string {
	t.Helper()
	command := exec.CommandContext(t.patient(), words[0], words[1:]...)
	command.Dir, command.WaitDelay = dir, testenv.Patience
	command.Env = t.fleet.With("E2B_API_URL="+t.apiURL+"/e2b", "E2B_SANDBOX_URL="+t.apiURL+"/e2b/envd", "E2B_API_KEY="+t.key).With(variables...).Env
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", words, err, output)
	}
	return string(output)
}

// query returns the one text that a query gives. Its $1 is the tenant.
func (t *tenant) query(sql string) string {
	t.Helper()
	return testenv.Query[string](t, t.fleet.Store, "SELECT coalesce(("+sql+")::text, '')", t.name)
}

// awaitReads returns once the record has reads of all of these kinds, each with the tenant's key.
func (t *tenant) awaitReads(kinds string) {
	t.Helper()
	testenv.Await(t, "reads of "+kinds, func() bool {
		return testenv.Query[bool](t, t.fleet.Store, "SELECT ARRAY(SELECT what FROM audit.access WHERE tenant = $1 AND key_id = $2 AND actor = 'ada') @> $3",
			t.name, strings.Split(t.key, "_")[1], strings.Fields(kinds))
	})
}

func (t *tenant) equal(what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.1000q, want %.1000q", what, got, want)
	}
}

func (t *tenant) mentions(text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in %.2000q", part, text)
		}
	}
}
