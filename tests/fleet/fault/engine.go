package fault

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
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
	path    string
	flags   *[]string // A pointer keeps Engine comparable.
	command *exec.Cmd
}

// NewEngine starts an engine with copies of the usual one's images.
func NewEngine(t testing.TB, images ...string) *Engine {
	t.Helper()
	e := StartEngine(t, "", `{"bridge": "none", "iptables": false}`)
	e.CopyImages("", images...)
	return e
}

// StartEngine starts an empty engine with the text of a daemon.json, and further flags. bin, if set, is a folder with another version's programs.
func StartEngine(t testing.TB, bin, config string, flags ...string) *Engine {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Fatal("only root can start a Docker engine of its own; use sudo")
	}
	e := &Engine{t: t, dir: ShortDir(t), flags: &flags, path: strings.TrimPrefix(bin+":"+os.Getenv("PATH")+":/usr/sbin", ":")}
	testenv.Must(t, os.Chmod(e.dir, 0o711)) // With userns-remap, the root of a container is another user.
	e.Host = "unix://" + filepath.Join(e.dir, "docker.sock")
	testenv.Must(t, os.WriteFile(filepath.Join(e.dir, "daemon.json"), []byte(config), 0o600))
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
	return e
}

// CopyImages copies from the engine with that DOCKER_HOST, or the usual one.
func (e *Engine) CopyImages(from string, images ...string) {
	e.t.Helper()
	load := exec.CommandContext(e.t.Context(), "bash", append([]string{"-c", `set -o pipefail; docker save "$@" | docker --host "$0" load`, e.Host}, images...)...)
	if from != "" {
		load.Env = append(os.Environ(), "DOCKER_HOST="+from)
	}
	if output, err := load.CombinedOutput(); err != nil {
		e.t.Fatalf("copy the images: %v\n%s", err, output)
	}
}

// Command returns one that uses the engine, and shares its network, which reaches nothing else.
func (e *Engine) Command(args ...string) *exec.Cmd {
	command := exec.CommandContext(e.t.Context(), "nsenter", append([]string{"--net", "--target", strconv.Itoa(e.command.Process.Pid)}, args...)...)
	command.Env = append(os.Environ(), "DOCKER_HOST="+e.Host)
	return command
}

// Start returns once the engine answers.
func (e *Engine) Start() {
	e.t.Helper()
	log, err := os.OpenFile(filepath.Join(e.dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	testenv.Must(e.t, err)
	defer log.Close()
	// In the machine's own network, an engine with no bridge would remove the usual engine's.
	e.command = exec.Command("unshare", "--net", "sh", "-c", `PATH=$0; ip link set lo up; exec "$@"`, e.path, //nolint:noctx // Stop ends it.
		"dockerd", "--host", e.Host, "--config-file", e.dir+"/daemon.json",
		"--data-root", e.dir+"/data", "--exec-root", e.dir+"/run", "--pidfile", e.dir+"/pid",
		"--containerd-namespace", filepath.Base(e.dir), "--containerd-plugins-namespace", filepath.Base(e.dir)+"-plugins",
		"--exec-opt", "native.cgroupdriver=cgroupfs", "--cgroup-parent", "sandtrail")
	e.command.Args, e.command.Stdout, e.command.Stderr = append(e.command.Args, *e.flags...), log, log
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
