//go:build hosts

package hosts_test

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/tests/fleet/fault"
)

var engineBin = flag.String("engine", "", "a `folder` with the programs of Docker 25 or later")

const (
	noNetwork       = `"bridge": "none", "iptables": false`
	containerdStore = `{"features": {"containerd-snapshotter": true}, ` + noNetwork + `}`
	classicStore    = `{"features": {"containerd-snapshotter": false}, ` + noNetwork + `}`
)

// TestThisHost is what `make test-vm` runs on cgroup v2, as root and with a rootless engine.
func TestThisHost(t *testing.T) {
	r := newRig(t, testenv.Database(t))
	r.Join("a", "2")
	if notices := useEveryPart(r); (len(notices) > 0) != strings.Contains(run(t, "docker", "info"), "rootless") {
		t.Errorf("only under a rootless engine does a workspace have no disk, but its notices are %q", notices)
	}
}

// suites runs other packages' tests on an engine, and in its network, so that it reaches their registries.
func suites(t *testing.T, engine *fault.Engine, tests map[string]string) {
	for dir, pattern := range tests {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			command := engine.Command("go", "test", "-vet=off", "-count=1", "-v", dir, "-run", pattern)
			command.Dir = testenv.Root()
			mentions(t, output(t, command), "--- PASS")
		})
	}
}

func TestTheContainerdStore(t *testing.T) {
	engine := fault.StartEngine(t, *engineBin, containerdStore)
	engine.CopyImages("", "sandtrail/bash", "sandtrail/python")
	mentions(t, run(t, "docker", "--host", engine.Host, "info"), "io.containerd.snapshotter")
	r := newRig(t, testenv.Database(t), "DOCKER_HOST="+engine.Host)
	first := r.Join("a", "2")
	useEveryPart(r)

	// An image that was built in one store is found in the other, and then in the first again.
	const baked = "sandtrail/baked"
	script := filepath.Join(t.TempDir(), "script")
	testenv.Must(t, os.WriteFile(script, []byte("echo baked > /baked"), 0o600))
	r.OK("worker", "images", "build", "--quiet", "bash", "--tag", baked, "--script", script)
	original := prints(r, job.Job{Image: baked, Cmd: "cat /baked"}, "baked\n")
	first.Signal(syscall.SIGTERM)
	first.Wait()
	from := engine
	for _, config := range []string{classicStore, containerdStore} {
		next := fault.StartEngine(t, *engineBin, config)
		next.CopyImages(from.Host, baked)
		worker := r.Join("b", "1", "DOCKER_HOST="+next.Host, "XDG_CACHE_HOME="+t.TempDir())
		mentions(t, r.OK("audit", "rerun", original.ID.String()), "identical")
		worker.Signal(syscall.SIGTERM)
		worker.Wait()
		from = next
	}
	suites(t, engine, map[string]string{"./tests/repos": "TestImagesReachEveryHost|TestOnOneFleet/(devcontainer|features|confinement|workspace)"})
}

func TestUsernsRemap(t *testing.T) {
	// The engine reads the range from /etc/subuid, which has one for each person's account.
	ranges, err := os.ReadFile("/etc/subuid")
	name, _, _ := strings.Cut(string(ranges), ":")
	if _, unknown := user.Lookup(name); err != nil || unknown != nil {
		t.Fatal("no user has a range in /etc/subuid; add one with `useradd dockremap`")
	}
	engine := fault.StartEngine(t, *engineBin, fmt.Sprintf(`{"userns-remap": %q, "iptables": false}`, name))
	engine.CopyImages("", "sandtrail/bash", "sandtrail/python")
	r := newRig(t, testenv.Database(t), "DOCKER_HOST="+engine.Host, "SANDTRAIL_NETGUARD_MODES=filtered,host")
	r.Join("a", "2")
	if notices := useEveryPart(r); len(notices) > 0 {
		t.Errorf("the workspace opened with %q", notices)
	}
	script := filepath.Join(t.TempDir(), "script")
	testenv.Must(t, os.WriteFile(script, []byte("cut -c1-11 /proc/self/uid_map > /baked; ! grep -q 4294967295 /proc/self/uid_map"), 0o600))
	r.OK("worker", "images", "build", "--quiet", "bash", "--tag", "sandtrail/baked", "--script", script)
	prints(r, job.Job{Image: "sandtrail/baked", Cmd: "echo $(< /baked)"}, "0\n")
	mentions(t, r.Do(job.Job{Cmd: "true", Network: job.Network{Mode: job.NetworkHost}}).Message, "userns-remap cannot give a job the host's network")
	suites(t, engine, map[string]string{"./executor": "TestConformance/docker", "./tests/repos": "TestOnOneFleet/(devcontainer|confinement|workspace)"})
}

func TestPodmanIsRefused(t *testing.T) {
	dir := fault.ShortDir(t)
	socket := filepath.Join(dir, "podman.sock")
	podman := exec.CommandContext(t.Context(), "unshare", "--net", "--mount", "podman", "--root", dir+"/root", "--runroot", dir+"/run", "--tmpdir", dir+"/tmp",
		"--storage-driver", "vfs", "system", "service", "--time", "0", "unix://"+socket)
	testenv.Must(t, podman.Start())
	t.Cleanup(func() { _ = podman.Wait() })
	testenv.Await(t, "Podman", func() bool {
		_, err := os.Stat(socket)
		return !errors.Is(err, fs.ErrNotExist)
	})
	r := newRig(t, testenv.Database(t))
	for _, command := range []string{"doctor", "run"} {
		got := r.With("DOCKER_HOST=unix://"+socket).Run("worker", command)
		if mentions(t, got.Stdout+got.Stderr, "is Podman", "--backend bubblewrap"); got.Code == 0 {
			t.Errorf("%s succeeded", command)
		}
	}
}
