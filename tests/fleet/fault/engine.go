package fault

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
)

// Engine is a Docker engine that a test may restart. It needs root.
type Engine struct {
	// Host is the value of DOCKER_HOST.
	Host    string
	t       testing.TB
	dir     string
	command *exec.Cmd
}

// NewEngine starts an engine with copies of the usual one's images.
func NewEngine(t testing.TB, images ...string) *Engine {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Fatal("only root can start a Docker engine of its own; use sudo")
	}
	e := &Engine{t: t, dir: ShortDir(t)}
	e.Host = "unix://" + filepath.Join(e.dir, "docker.sock")
	testenv.Must(t, os.WriteFile(filepath.Join(e.dir, "daemon.json"), []byte("{}"), 0o600))
	e.Start()
	t.Cleanup(func() {
		e.Stop(syscall.SIGTERM)
		mounts, _ := os.ReadFile("/proc/mounts")
		for _, field := range strings.Fields(string(mounts)) {
			if strings.HasPrefix(field, e.dir+"/") {
				_ = syscall.Unmount(field, syscall.MNT_DETACH)
			}
		}
	})
	load := exec.CommandContext(t.Context(), "sh", append([]string{"-c", `docker save "$@" | docker --host "$0" load`, e.Host}, images...)...)
	if output, err := load.CombinedOutput(); err != nil {
		t.Fatalf("copy the images: %v\n%s", err, output)
	}
	return e
}

// Start returns once the engine answers.
func (e *Engine) Start() {
	e.t.Helper()
	log, err := os.OpenFile(filepath.Join(e.dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	testenv.Must(e.t, err)
	defer log.Close()
	// In the machine's own network, an engine with no bridge would remove the usual engine's.
	e.command = exec.Command("unshare", "--net", "dockerd", "--host", e.Host, "--config-file", e.dir+"/daemon.json", //nolint:noctx // Stop ends it.
		"--data-root", e.dir+"/data", "--exec-root", e.dir+"/run", "--pidfile", e.dir+"/pid",
		"--containerd-namespace", filepath.Base(e.dir), "--containerd-plugins-namespace", filepath.Base(e.dir)+"-plugins",
		"--bridge", "none", "--iptables=false", "--exec-opt", "native.cgroupdriver=cgroupfs", "--cgroup-parent", "sandtrail")
	e.command.Stdout, e.command.Stderr = log, log
	testenv.Must(e.t, e.command.Start())
	testenv.Await(e.t, "the engine; see "+log.Name(), func() bool {
		return exec.CommandContext(e.t.Context(), "docker", "--host", e.Host, "version").Run() == nil
	})
}

// Stop returns once the engine has ended by the signal.
func (e *Engine) Stop(signal syscall.Signal) {
	_ = e.command.Process.Signal(signal)
	_ = e.command.Wait()
}
