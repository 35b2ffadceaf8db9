//go:build hosts

package hosts_test

import (
	"crypto/rand"
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/devstack"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/internal/imagebuild"
	"github.com/sandtrail/sandtrail/tests/fleet/fault"
)

var postgresImage = flag.String("postgres-image", "example/servers", "the `image` of Postgres for Compose")

// buildImages makes the worker's image by deploy/Dockerfile, and the stand-ins. It uses the usual engine, which reaches the package indexes.
func buildImages(t *testing.T) {
	dir := t.TempDir()
	testenv.Must(t, os.CopyFS(dir, os.DirFS("testdata")))
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "host-ca.pem"), imagebuild.HostCertificates(), 0o644))
	build := func(tag string, args ...string) {
		run(t, "docker", append([]string{"build", "--quiet", "--network", "host", "--tag", tag}, args...)...)
	}
	build("example/servers", dir)
	goEnv := strings.Fields(run(t, "go", "env", "GOROOT", "GOPROXY"))
	run(t, "cp", "-RL", goEnv[0], filepath.Join(dir, "go"))
	build("example/builder", "--file", filepath.Join(dir, "builder.Dockerfile"), "--build-arg", "GOPROXY="+goEnv[1],
		"--build-arg", "NPM_CONFIG_REGISTRY="+strings.TrimSpace(run(t, "npm", "config", "get", "registry")), dir)
	build("example/worker", "--file", filepath.Join(testenv.Root(), "deploy", "Dockerfile"), "--build-arg", "GO_IMAGE=example/builder",
		"--build-arg", "NODE_IMAGE=example/builder", "--build-arg", "BASE=sandtrail/bash", testenv.Root())
}

// TestCompose follows docs/operations.md, but for Prometheus and Grafana.
func TestCompose(t *testing.T) {
	buildImages(t)
	engine := fault.StartEngine(t, *engineBin, "{}")
	engine.CopyImages("", "example/servers", "example/worker", *postgresImage, "sandtrail/bash")
	project := t.TempDir()
	run(t, "cp", "-R", filepath.Join(testenv.Root(), "deploy"), filepath.Join(testenv.Root(), "docker-compose.yml"), "testdata/blobs.yml", project)
	run(t, filepath.Join(project, "deploy", "make-env.sh"))
	minio, err := devstack.NewMinIO(testenv.Root(), "")
	testenv.Must(t, err)
	variables := []string{
		"COMPOSE_FILE=docker-compose.yml:blobs.yml", "COMPOSE_PROJECT_NAME=test", "POSTGRES_IMAGE=" + *postgresImage, "REDIS_IMAGE=example/servers",
		"WORKER_IMAGE=example/worker", "RUNTIMES=bash", "DOCKER_SOCKET=" + strings.TrimPrefix(engine.Host, "unix://"), "MINIO=" + minio.Program,
		"BLOBS_PASSWORD=" + minio.Password, "SANDTRAIL_BLOBS_URL=http://sandtrail:" + minio.Password + "@blobs:9000/content",
	}
	command := func(args ...string) *exec.Cmd {
		c := engine.Command(append([]string{"docker-compose"}, args...)...)
		c.Dir, c.Env = project, append(c.Env, variables...)
		return c
	}
	compose := func(args ...string) string { return output(t, command(args...)) }
	defer func() {
		if logs, _ := command("logs", "--tail", "30").CombinedOutput(); t.Failed() {
			t.Log(string(logs))
		}
	}()
	compose("up", "--detach", "--wait", "blobs")
	compose("up", "--detach", "--wait", "--scale", "worker=2", "worker", "api")
	inside := func(args ...string) string { return compose(append([]string{"run", "--rm", "migrate"}, args...)...) }
	mentions(t, inside("enqueue", "run", "--cmd", "echo $((6 * 7))"), "42")
	mentions(t, inside("worker", "status"), "compose")
	key := strings.TrimSpace(inside("worker", "keys", "create", "--actor", "tester", "--scopes", "submit,read,audit,admin"))

	outside := func(program string, args ...string) string {
		c := engine.Command(append([]string{testenv.Program(t, program)}, args...)...)
		c.Env = testenv.NewShell(t, "SANDTRAIL_API_URL=http://127.0.0.1:8080", "SANDTRAIL_API_KEY="+key).Env
		return output(t, c)
	}
	large, file := make([]byte, 20<<20), filepath.Join(t.TempDir(), "large")
	_, _ = rand.Read(large)
	testenv.Must(t, os.WriteFile(file, large, 0o600))
	sum := fmt.Sprintf("%x", sha256.Sum256(large))
	mentions(t, outside("enqueue", "run", "--file", file, "--cmd", "sha256sum large"), sum)
	mentions(t, compose("exec", "blobs", "find", "/data/content", "-size", "+1M"), "/data/content/")
	outside("enqueue", "workspace", "create", "w")
	outside("enqueue", "workspace", "put", "w", file, "large")
	mentions(t, output(t, engine.Command("curl", "--fail", "--silent", "http://127.0.0.1:8080/console/vendor/LICENSE")), "xterm")

	// All that was stored outlasts the containers.
	compose("rm", "--stop", "--force", "worker")
	compose("rm", "--stop", "--force", "api", "postgres", "redis")
	compose("up", "--detach", "--wait", "worker", "api")
	mentions(t, outside("enqueue", "run", "--workspace", "w", "--cmd", "sha256sum large"), sum)
	inside("audit", "verify")
	compose("down", "--volumes")
}
