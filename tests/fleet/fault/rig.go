package fault

import (
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandtrail/sandtrail/internal/dev/devstack"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

// Lease is the default one.
const Lease = 4 * time.Second

// Rig is a fleet that cleans up after the workers that a test kills.
type Rig struct {
	*testenv.Fleet
	// Engine is the socket of the fleet's Docker engine.
	Engine string
	id     string
}

// NewRig takes further variables for its commands.
func NewRig(t testing.TB, variables ...string) *Rig {
	t.Helper()
	return Adopt(t, testenv.Database(t), testenv.Redis(t), variables...)
}

// Adopt is NewRig on the test's own servers.
func Adopt(t testing.TB, databaseURL, redisURL string, variables ...string) *Rig {
	t.Helper()
	f := &testenv.Fleet{DatabaseURL: databaseURL, RedisURL: redisURL, Store: testenv.Store(t, databaseURL)}
	testenv.Must(t, f.Store.Migrate(t.Context()))
	f.Shell = testenv.NewShell(t, "SANDTRAIL_DATABASE_URL="+databaseURL, "SANDTRAIL_REDIS_URL="+redisURL,
		"SANDTRAIL_POOL_WARM=none", "SANDTRAIL_LEASE="+Lease.String()).With(variables...)
	f.Client = f.Tenant("default")
	r := &Rig{Fleet: f}
	find := exec.CommandContext(t.Context(), "docker", "context", "inspect", "--format", "{{.Endpoints.docker.Host}}")
	find.Env = f.Env
	host, err := find.Output()
	testenv.Must(t, err)
	r.Engine = strings.TrimPrefix(strings.TrimSpace(string(host)), "unix://")
	r.id = testenv.Query[string](t, f.Store, "SELECT id::text FROM sandtrail.fleet")
	t.Cleanup(func() {
		testenv.Await(t, "the removal of the fleet's boxes", func() bool {
			r.RemoveBoxes()
			if volumes := r.Volumes(); len(volumes) > 0 {
				_, _ = r.docker(append([]string{"volume", "rm"}, volumes...)...)
				return false
			}
			return len(r.Boxes()) == 0
		})
	})
	return r
}

// Worker is a worker process with its id in the fleet.
type Worker struct {
	*testenv.Process
	ID job.ID
}

var readyLine = regexp.MustCompile(`worker ready.*?([0-9a-f-]{36})`)

// Join starts a worker of a host, with further variables.
func (r *Rig) Join(host, slots string, variables ...string) Worker {
	r.T.Helper()
	p := r.With(variables...).Worker("run", "--host", host, "--slots", slots)
	id, err := job.ParseID(readyLine.FindStringSubmatch(p.Stderr())[1])
	testenv.Must(r.T, err)
	return Worker{p, id}
}

// Kill returns once the worker has died without a chance to clean up.
func (w Worker) Kill() {
	w.Signal(syscall.SIGKILL)
	w.Wait()
}

// PostgresLink returns a Link, and the variable that sends a worker through it.
func (r *Rig) PostgresLink() (*Link, string) { return r.link("SANDTRAIL_DATABASE_URL=", r.DatabaseURL) }

// RedisLink is PostgresLink for Redis.
func (r *Rig) RedisLink() (*Link, string) { return r.link("SANDTRAIL_REDIS_URL=", r.RedisURL) }

func (r *Rig) link(variable, server string) (*Link, string) {
	parsed, err := url.Parse(server)
	testenv.Must(r.T, err)
	l := NewLink(r.T, "tcp", devstack.Loopback(0), parsed.Host)
	parsed.Host = l.Address
	return l, variable + parsed.String()
}

// EngineLink is PostgresLink for Docker.
func (r *Rig) EngineLink() (*Link, string) {
	l := NewLink(r.T, "unix", filepath.Join(ShortDir(r.T), "docker.sock"), r.Engine)
	return l, "DOCKER_HOST=unix://" + l.Address
}

// ShortDir is a temporary folder whose path leaves room for a socket's name.
func ShortDir(t testing.TB) string {
	dir, err := os.MkdirTemp("", "sandtrail-") //nolint:usetesting // TempDir's path holds the test's name.
	testenv.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// Boxes lists the fleet's containers that have all of the further labels.
func (r *Rig) Boxes(labels ...string) []string { return r.list([]string{"ps", "--all"}, labels) }

// Volumes lists the fleet's volumes.
func (r *Rig) Volumes(labels ...string) []string { return r.list([]string{"volume", "ls"}, labels) }

// RemoveBoxes removes the fleet's containers behind its back, and returns their number.
func (r *Rig) RemoveBoxes() int {
	boxes := r.Boxes()
	if len(boxes) > 0 {
		_, _ = r.docker(append([]string{"rm", "--force", "--volumes"}, boxes...)...) // A worker may be removing one too.
	}
	return len(boxes)
}

func (r *Rig) list(args, labels []string) []string {
	for _, label := range append(labels, "sandtrail.fleet="+r.id) {
		args = append(args, "--filter", "label="+label)
	}
	output, err := r.docker(append(args, "--quiet")...)
	testenv.Must(r.T, err)
	return strings.Fields(string(output))
}

func (r *Rig) docker(args ...string) ([]byte, error) {
	return exec.CommandContext(context.Background(), "docker", append([]string{"--host", "unix://" + r.Engine}, args...)...).Output()
}

// Server is a Postgres or a Redis that a test may restart.
type Server struct {
	URL     string
	t       testing.TB
	start   func(context.Context) (*devstack.Process, error)
	process *devstack.Process
}

// NewPostgres starts a cluster with no schema.
func NewPostgres(t testing.TB) *Server {
	p := devstack.Postgres{Dir: filepath.Join(ShortDir(t), "postgres"), Port: Port(t), Password: rand.Text()}
	return newServer(t, p.URL("postgres"), p.Start)
}

// NewRedis takes further lines of configuration.
func NewRedis(t testing.TB, options ...string) *Server {
	r := devstack.Redis{Dir: filepath.Join(t.TempDir(), "redis"), Port: Port(t), Password: rand.Text(), Options: options}
	return newServer(t, r.URL(), r.Start)
}

func newServer(t testing.TB, url string, start func(context.Context) (*devstack.Process, error)) *Server {
	s := &Server{URL: url, t: t, start: start}
	s.Start()
	t.Cleanup(func() { s.process.Stop() })
	return s
}

// Start returns once the server answers.
func (s *Server) Start() {
	s.t.Helper()
	process, err := s.start(s.t.Context())
	testenv.Must(s.t, err)
	s.process = process
}

// Stop returns once the server has ended by the signal.
func (s *Server) Stop(signal syscall.Signal) { s.process.StopWith(signal) }

// Pid changes with each start.
func (s *Server) Pid() int { return s.process.Pid() }

// Port returns a free port on loopback.
func Port(t testing.TB) int {
	port, err := devstack.FreePort(0)
	testenv.Must(t, err)
	return port
}
