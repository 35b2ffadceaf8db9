// Package workspaces_test uses workspaces as an agent would, on real fleets whose programs each have only their own role.
package workspaces_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
	"github.com/sandtrail/sandtrail/tests/fleet/fault"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// rig is a fleet with a ledger and a key for secrets.
type rig struct {
	*fault.Rig
	// workerRole is the variable that gives a worker its login.
	workerRole string
	// confined has each user's database role confined to the user's tenant.
	confined bool
}

func newRig(t *testing.T, variables ...string) *rig {
	t.Parallel()
	keys := t.TempDir()
	r := &rig{Rig: fault.NewRig(t, append([]string{
		"SANDTRAIL_LEDGER_KEY=" + keys + "/ledger.key", "SANDTRAIL_LEDGER_PUBLIC_KEY=" + keys + "/ledger.key.pub", "SANDTRAIL_SECRETS_KEY=" + keys + "/secrets.key",
		"SANDTRAIL_MEMORY_BUDGET=64GiB", "SANDTRAIL_WORKSPACES_MAX=64", "SANDTRAIL_LEASE=1m",
	}, variables...)...)}
	r.OK("worker", "keys", "ledger", "create")
	r.OK("worker", "keys", "secrets", "create")
	r.workerRole = r.role("worker")
	return r
}

func (r *rig) role(name string) string {
	return "SANDTRAIL_DATABASE_URL=" + testenv.Login(r.T, r.Store, r.DatabaseURL, name)
}

func (r *rig) join(host string, variables ...string) fault.Worker {
	return r.Join(host, "8", append(variables, r.workerRole)...)
}

// serve starts a replica of the API, and returns its URL.
func (r *rig) serve() string {
	address, _ := r.With(r.role("api")).API()
	return address
}

// verify checks the whole record against the ledger.
func (r *rig) verify() {
	r.T.Helper()
	if out := r.Run("audit", "verify"); out.Code != 0 {
		r.T.Errorf("audit verify: %s%s", out.Stdout, out.Stderr)
	}
}

// user is a tenant of one test's own, with a workspace named w.
type user struct {
	testenv.Shell
	*client.Client
	w                   client.Workspace
	t                   *testing.T
	ctx                 context.Context //nolint:containedctx // It bounds the test.
	store               *store.Store
	tenant, databaseURL string
	apiURL, key         string
}

func (r *rig) producer(t *testing.T, tenant string) string {
	if r.confined {
		return testenv.ConfinedLogin(t, r.Store, r.DatabaseURL, tenant)
	}
	return testenv.Login(t, r.Store, r.DatabaseURL, "producer")
}

// user goes over HTTP if it is given an API, and otherwise to Postgres and Redis.
func (r *rig) user(t *testing.T, apiURL string) *user {
	ctx, cancel := context.WithTimeout(t.Context(), 3*testenv.Patience)
	t.Cleanup(cancel)
	u := &user{t: t, ctx: ctx, store: r.Store, tenant: "tenant-" + rand.Text(), apiURL: apiURL, databaseURL: r.DatabaseURL}
	config := client.Config{DatabaseURL: r.producer(t, u.tenant), RedisURL: r.RedisURL, Tenant: u.tenant, Actor: "tester"}
	var err error
	if apiURL != "" {
		_, u.key, err = apikey.Create(ctx, r.Store, store.APIKey{Tenant: u.tenant, Actor: "tester", Scopes: apikey.Scopes})
		testenv.Must(t, err)
		config = client.Config{APIURL: apiURL, APIKey: u.key}
	}
	u.Shell = r.With("SANDTRAIL_DATABASE_URL="+config.DatabaseURL, "SANDTRAIL_API_URL="+apiURL, "SANDTRAIL_API_KEY="+u.key, "SANDTRAIL_TENANT="+u.tenant)
	u.T = t
	u.Client, err = client.Open(ctx, config)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = u.Close() })
	u.w = u.Workspace("w")
	return u
}

func (u *user) must(err error) {
	u.t.Helper()
	testenv.Must(u.t, err)
}

func (u *user) enqueue(args ...string) string {
	u.t.Helper()
	return u.OK("enqueue", args...)
}

// do runs a job, by default in w.
func (u *user) do(j job.Job) job.Result {
	u.t.Helper()
	if j.Workspace = cmp.Or(j.Workspace, "w"); *testenv.InMicroVMs {
		j.Limits.Wall = cmp.Or(j.Limits.Wall, job.Duration(testenv.Patience))
	}
	result, err := u.Client.Run(u.ctx, j)
	u.must(err)
	return result
}

// sh runs a command in w that must succeed, and returns its output.
func (u *user) sh(cmd string) string {
	u.t.Helper()
	return u.succeeded(u.do(job.Job{Cmd: cmd}))
}

func (u *user) succeeded(r job.Result) string {
	u.t.Helper()
	if r.Status != job.Succeeded {
		u.t.Fatalf("a job ended as %s: %s\n%s%s", r.Status, r.Message, r.SetupOutput, r.Stderr)
	}
	return r.Stdout
}

// start starts a process in w, and returns once it has written something.
func (u *user) start(j job.Job) job.ID {
	u.t.Helper()
	j.Workspace, j.Process = "w", true
	id, err := u.Submit(u.ctx, j)
	u.must(err)
	u.awaitOutput(id, "")
	return id
}

func (u *user) awaitOutput(id job.ID, text string) {
	u.t.Helper()
	var output string
	for event, err := range u.Follow(u.ctx, id, 0) {
		if u.must(err); event.Stream != job.Stdout {
			continue
		} else if output += string(event.Data); strings.Contains(output, text) {
			return
		}
	}
	u.t.Fatalf("the job ended as %+v without writing %q", u.wait(id), text)
}

func (u *user) wait(id job.ID) job.Result {
	u.t.Helper()
	result, err := u.Wait(u.ctx, id)
	u.must(err)
	return result
}

func (u *user) read(path string, offset, length int64) string {
	u.t.Helper()
	content, err := u.w.Read(u.ctx, path, offset, length)
	u.must(err)
	defer content.Close()
	data, err := io.ReadAll(content)
	if u.must(err); content.Length >= 0 {
		equal(u.t, "the announced length", content.Length, int64(len(data)))
	}
	return string(data)
}

func (u *user) write(path, content string) error {
	return u.w.Write(u.ctx, path, 0, strings.NewReader(content))
}

func (u *user) awaitState(name string, state job.WorkspaceState) {
	u.t.Helper()
	testenv.Await(u.t, "the workspace to be "+string(state), func() bool {
		all, _ := u.Workspaces(u.ctx)
		return slices.ContainsFunc(all, func(w job.Workspace) bool { return w.Name == name && w.State == state })
	})
}

// stored is what the tenant's snapshots take.
func (u *user) stored() int64 {
	return testenv.Query[int64](u.t, u.store, "SELECT sandtrail.snapshot_usage($1)", u.tenant)
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.3000q, want %.3000q", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// mentions checks the text of a value.
func mentions[T any](t testing.TB, value T, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if text := fmt.Sprintf("%+v", value); !strings.Contains(text, part) {
			t.Errorf("want %q in %.2000s", part, text)
		}
	}
}

func fails(t testing.TB, err, kind error, parts ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("got %v, want %v", err, kind)
	}
	mentions(t, err, parts...)
}

// TestOnOneFleet has the tests that break nothing. Each has a tenant of its own.
func TestOnOneFleet(t *testing.T) {
	web := serveHello(t)
	skills, config := t.TempDir(), filepath.Join(t.TempDir(), "config.yaml")
	testenv.Must(t, errors.Join(os.WriteFile(skills+"/skill.md", []byte("skill\n"), 0o644), os.Chmod(skills, 0o755),
		os.WriteFile(config, fmt.Appendf(nil, `tenant_mounts:
  - {name: skills, tenants: ["*"], source: %q, target: /skills}
  - {name: private, tenants: [somebody], source: %[1]q, target: /private}`, skills), 0o600)))
	r := newRig(t, "SANDTRAIL_CONFIG="+config, "SANDTRAIL_NETGUARD_HOSTS=mock.test=127.0.0.1,other.test=127.0.0.1", "SANDTRAIL_NETGUARD_ALLOW_ADDRESSES=127.0.0.1/32")
	r.confined = true
	r.producer(t, "first") // The first locks tables, which is best done while nothing runs.
	r.join("a", "SANDTRAIL_HOST_CERTIFICATES=true", "SSL_CERT_FILE="+web.certificates)
	api, otherReplica := r.serve(), r.serve()
	t.Cleanup(r.verify)
	for name, test := range map[string]func(*user){
		"file calls": fileCalls, "HTTP file calls": fileCalls, "HTTP commands": fileCommands, "secrets": secretsStayMasked,
		"code": codeStaysOutOfTheWay, "processes": processes, "HTTP processes": processInput, "shell": shellCommand, "HTTP terminal": terminalSocket,
		"HTTP ports": func(u *user) { ports(u, otherReplica) }, "network": func(u *user) { network(u, web) }, "mounts": mountsAndModes,
		"HTTP snapshots": snapshotsAndForks, "mistakes": mistakes, "erasure": func(u *user) { erasure(r.eraser(u)) },
		"a visitor's upload": func(u *user) { visitorsUpload(r.eraser(u)) },
		"old workspaces":     func(u *user) { oldWorkspaces(r.eraser(u)) },
	} {
		if name == "mounts" && *testenv.InMicroVMs {
			continue // A VM sees none of the host's folders.
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := r.user(t, map[bool]string{true: api}[strings.HasPrefix(name, "HTTP")])
			test(u)
			_ = u.CloseWorkspace(u.ctx, "w") // Some have closed it.
		})
	}
}
