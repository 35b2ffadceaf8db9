// Package repos_test runs jobs on repositories that git's own server publishes on loopback.
package repos_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/tests/fleet/fault"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// site serves repositories under /public and /private, an image registry, and whatever a test adds. Over TLS its name
// is example.com, and without, mock.test.
type site struct {
	*http.ServeMux
	dir, tokenFile string
	plain, secure  *httptest.Server
}

func newSite(t *testing.T) *site {
	s := &site{ServeMux: http.NewServeMux(), dir: t.TempDir()}
	s.tokenFile = write(t, s.dir+"/token", "\ufefffirst-token-"+rand.Text()+"\r\n")
	git, err := exec.LookPath("git")
	testenv.Must(t, err)
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + s.dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=anyone"}}
	s.Handle("/public/", backend)
	s.HandleFunc("/private/", func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "robot" || password != s.token() {
			w.Header().Set("WWW-Authenticate", "Basic")
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	})
	s.Handle("/v2/", registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	s.plain, s.secure = httptest.NewServer(s), httptest.NewUnstartedServer(s)
	s.secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.secure.StartTLS()
	t.Cleanup(s.plain.Close)
	t.Cleanup(s.secure.Close)
	return s
}

func (s *site) token() string {
	text, _ := os.ReadFile(s.tokenFile)
	return strings.Trim(string(text), "\ufeff\r\n")
}

func (s *site) host() string { return strings.Replace(s.plain.URL, "http://127.0.0.1", "mock.test", 1) }

func (s *site) secureHost() string {
	return strings.Replace(s.secure.URL, "https://127.0.0.1", "example.com", 1)
}

func write(t testing.TB, path, content string) string {
	t.Helper()
	testenv.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	testenv.Must(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// rig is a fleet with a ledger, whose workers have only their own role.
type rig struct {
	*fault.Rig
	*site
	workerRole string
}

// newRig takes further settings, as a line of YAML and as variables.
func newRig(t *testing.T, settings string, variables ...string) *rig {
	s, keys := newSite(t), t.TempDir()
	certificate := write(t, keys+"/ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.secure.Certificate().Raw})))
	config := write(t, keys+"/config.yaml", settings+fmt.Sprintf(`
images: {allow: ["sandtrail/*", "%[1]s/library/*", "sha256:*"]}
repos: {env: ["MISE_NODE_MIRROR_URL=http://%[3]s/node/", MISE_NODE_VERIFY=false, MISE_USE_VERSIONS_HOST=false], allow: [tools.test]}
credentials:
  model: {url: "https://%[1]s/model", header: Authorization, value: model-key, tenants: ["*"]}
  git: {url: "https://%[1]s", username: robot, value_file: %[2]q, tenants: ["*"], repositories: ["private/app*"]}
  reader: {url: "https://%[1]s", username: robot, value_file: %[2]q, tenants: ["*"], read_only: true}
  theirs: {url: "https://%[1]s", username: robot, value_file: %[2]q, tenants: [somebody]}`, s.secureHost(), s.tokenFile, s.host()))
	r := &rig{site: s, Rig: fault.NewRig(t, append([]string{
		"SANDTRAIL_CONFIG=" + config, "SSL_CERT_FILE=" + certificate, "SANDTRAIL_MEMORY_BUDGET=256GiB", "SANDTRAIL_LEASE=1m",
		"SANDTRAIL_NETGUARD_ALLOW=mock.test:" + port(s.plain) + ",other.test:" + port(s.plain) + "," + s.secureHost(),
		"SANDTRAIL_NETGUARD_HOSTS=example.com=127.0.0.1,mock.test=127.0.0.1,other.test=127.0.0.1", "SANDTRAIL_NETGUARD_ALLOW_ADDRESSES=127.0.0.1",
		"SANDTRAIL_LEDGER_KEY=" + keys + "/ledger", "SANDTRAIL_LEDGER_PUBLIC_KEY=" + keys + "/ledger.pub", "SANDTRAIL_SECRETS_KEY=" + keys + "/secrets",
	}, variables...)...)}
	r.OK("worker", "keys", "ledger", "create")
	r.OK("worker", "keys", "secrets", "create")
	r.workerRole = "SANDTRAIL_DATABASE_URL=" + testenv.Login(t, r.Store, r.DatabaseURL, "worker")
	t.Cleanup(func() {
		if r.RemoveBoxes(); len(r.cachedImages()) > 0 {
			docker(t, append([]string{"image", "rm", "--force"}, r.cachedImages()...)...)
		}
	})
	return r
}

func port(server *httptest.Server) string { return server.URL[strings.LastIndex(server.URL, ":")+1:] }

func (r *rig) join(host string, variables ...string) fault.Worker {
	return r.Join(host, "8", append(variables, r.workerRole)...)
}

func (r *rig) cachedImages() []string {
	fleet := testenv.Query[string](r.T, r.Store, "SELECT id::text FROM sandtrail.fleet")
	return strings.Fields(docker(r.T, "image", "ls", "--quiet", "--no-trunc", "sandtrail-cache/"+fleet))
}

func (r *rig) verify() {
	r.T.Helper()
	if out := r.Run("audit", "verify"); out.Code != 0 {
		r.T.Errorf("audit verify: %s%s", out.Stdout, out.Stderr)
	}
}

func docker(t testing.TB, args ...string) string { t.Helper(); return run(t, "", "docker", args...) }

func run(t testing.TB, dir, program string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(context.WithoutCancel(t.Context()), program, args...)
	command.Dir, command.Env = dir, append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_AUTHOR_NAME=t", "GIT_COMMITTER_NAME=t", "EMAIL=t@example.org")
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, output)
	}
	return strings.TrimSpace(string(output))
}

// user is a tenant of one test's own.
type user struct {
	testenv.Shell
	*client.Client
	rig    *rig
	t      *testing.T
	tenant string
}

func (r *rig) user(t *testing.T) *user {
	u := &user{rig: r, t: t, tenant: "tenant-" + rand.Text()}
	u.Shell, u.Client = r.With("SANDTRAIL_TENANT="+u.tenant), r.Tenant(u.tenant)
	u.T = t
	return u
}

func (u *user) submit(j job.Job) job.ID {
	u.t.Helper()
	id, err := u.Submit(u.t.Context(), j)
	testenv.Must(u.t, err)
	return id
}

func (u *user) wait(id job.ID) job.Result {
	u.t.Helper()
	ctx, cancel := context.WithTimeout(u.t.Context(), 4*testenv.Patience)
	defer cancel()
	result, err := u.Wait(ctx, id)
	testenv.Must(u.t, err)
	return result
}

func (u *user) do(j job.Job) job.Result {
	u.t.Helper()
	if *testenv.InMicroVMs {
		j.Isolation, j.Limits.Wall = job.VM, cmp.Or(j.Limits.Wall, job.Duration(testenv.Patience))
	}
	return u.wait(u.submit(j))
}

// prints fails unless a job succeeds with exactly that output.
func (u *user) prints(j job.Job, stdout string) job.Result {
	u.t.Helper()
	got := u.do(j)
	if got.Status != job.Succeeded || got.Stdout != stdout {
		u.t.Errorf("got %s (%s), stdout %q, stderr %q, setup %q; want %q", got.Status, got.Message, got.Stdout, got.Stderr, got.SetupOutput, stdout)
	}
	return got
}

// ends fails unless a job has the status, and each of the words in its message.
func (u *user) ends(j job.Job, status job.Status, words ...string) job.Result {
	u.t.Helper()
	got := u.do(j)
	if got.Status != status {
		u.t.Errorf("got %s (%s), stderr %q, setup %q; want %s", got.Status, got.Message, got.Stderr, got.SetupOutput, status)
	}
	mentions(u.t, got.Message, words...)
	return got
}

func query[T any](u *user, sql string, args ...any) T {
	u.t.Helper()
	return testenv.Query[T](u.t, u.rig.Store, sql, args...)
}

func (u *user) builds() int {
	return query[int](u, "SELECT count(*) FROM audit.jobs WHERE tenant = $1 AND runtime = 'environment-build'", u.tenant)
}

func mentions(t testing.TB, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q lacks %q", text, word)
		}
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

type files map[string]string

// repo is one that the site serves.
type repo struct {
	t   *testing.T
	dir string
	job.Repo
}

// publish makes a public repository named app.
func (u *user) publish(content files) *repo {
	u.t.Helper()
	path := "public/" + strings.ToLower(rand.Text()) + "/app"
	return u.publishAt("http://"+u.rig.host(), path, content)
}

func (u *user) publishAt(site, path string, content files) *repo {
	u.t.Helper()
	r := &repo{t: u.t, dir: filepath.Join(u.rig.dir, path), Repo: job.Repo{URL: site + "/" + path}}
	run(u.t, "", "git", "init", "--quiet", "--initial-branch", "trunk", r.dir)
	r.commit(content)
	return r
}

func (r *repo) git(args ...string) string { r.t.Helper(); return run(r.t, r.dir, "git", args...) }

func (r *repo) commit(content files) string {
	r.t.Helper()
	for name, text := range content {
		write(r.t, filepath.Join(r.dir, name), text)
	}
	r.git("add", "--all")
	r.git("commit", "--quiet", "--allow-empty", "--message", "change")
	return r.git("rev-parse", "HEAD")
}

// run returns a job that runs a command in the repository.
func (r *repo) run(cmd string) job.Job { return job.Job{Cmd: cmd, Repos: []job.Repo{r.Repo}} }

func (r *repo) at(ref string) *repo {
	other := *r
	other.Ref = ref
	return &other
}

// TestOnOneFleet has the tests that need no settings of their own. Each has a tenant.
func TestOnOneFleet(t *testing.T) {
	var variables []string
	if *testenv.InMicroVMs {
		variables = testenv.MicroVMVariables(t)
	}
	t.Parallel()
	r := newRig(t, "")
	r.join("a", variables...)
	t.Cleanup(r.verify)
	for name, test := range map[string]func(*user){
		"refs": refs, "fetches": fetchesOnlyWhatIsNew, "submodules and patches": submodulesAndPatches, "private": private, "graded": graded,
		"devcontainer": devcontainer, "features": featuresAndImages, "failures": failures, "confinement": confinement,
		"toolchains": toolchains, "workspace": workspace, "agent": agent, "lifecycle and patches": lifecycleAndPatches,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(r.user(t))
		})
	}
}
