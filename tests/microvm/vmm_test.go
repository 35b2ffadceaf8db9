//go:build microvm

package microvm_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

func readProc(t *testing.T, pid, name string) string {
	text, err := os.ReadFile(filepath.Join("/proc", pid, name))
	testenv.Must(t, err)
	return string(text)
}

func statusOf(t *testing.T, pid string) map[string]string {
	status := map[string]string{}
	for line := range strings.Lines(readProc(t, pid, "status")) {
		name, value, _ := strings.Cut(line, ":")
		status[name] = strings.TrimSpace(value)
	}
	return status
}

// checkConfinement looks at a VMM from the host, and returns its user.
func checkConfinement(t *testing.T, container string) (user string) {
	processes := docker(t, "top", container, "-o", "pid,comm")
	supervisor, qemu := regexp.MustCompile(`(\d+) +guest`).FindStringSubmatch(processes)[1], regexp.MustCompile(`(\d+) +qemu`).FindStringSubmatch(processes)[1]
	status, parent := statusOf(t, qemu), statusOf(t, supervisor)
	if user = strings.Fields(status["Uid"])[0]; slices.Contains([]string{"0", fmt.Sprint(os.Getuid()), strings.Fields(parent["Uid"])[0]}, user) {
		t.Errorf("QEMU runs as the user %s", user)
	}
	equal(t, "capabilities and new privileges", status["CapPrm"]+" "+status["NoNewPrivs"], "0000000000000000 1")
	if status["Seccomp_filters"] <= parent["Seccomp_filters"] {
		t.Errorf("QEMU has %s seccomp filters, and its container %s", status["Seccomp_filters"], parent["Seccomp_filters"])
	}
	if routes := readProc(t, qemu, "net/route") + readProc(t, qemu, "net/dev"); strings.Count(routes, ":") != 1 || strings.Count(routes, "\n") != 4 {
		t.Errorf("QEMU has a network:\n%s", routes)
	}

	var writable, ofTheHost []string
	for line := range strings.Lines(readProc(t, qemu, "mountinfo")) {
		fields := strings.Fields(line)
		if target := fields[4]; !regexp.MustCompile(`^/(proc|sys|dev)(/|$)`).MatchString(target) {
			if ofTheHost = append(ofTheHost, target); strings.HasPrefix(fields[5], "rw") {
				writable = append(writable, target)
			}
		}
	}
	// The engine makes the files in /etc for each container.
	equal(t, "QEMU's files", strings.Join(slices.Sorted(slices.Values(ofTheHost)), " "),
		"/ /.sandtrail /.sandtrail/socket /etc/hostname /etc/hosts /etc/resolv.conf /vm/image /vm/initramfs /vm/kernel /vm/workspace")
	equal(t, "QEMU's writable files", strings.Join(writable, " "), "/vm/workspace")

	caps := docker(t, "exec", container, "sh", "-c",
		"cd /sys/fs/cgroup; cat memory.max pids.max 2> /dev/null || cat memory/memory.limit_in_bytes pids/pids.max; ls /dev/kvm /dev/vd* /dev/sd* 2> /dev/null; true")
	// The VM has the box's 64 MiB and 108 more, and QEMU takes up to 192.
	equal(t, "the caps on memory and processes", caps, fmt.Sprint(int64(364*job.MiB), "\n65"))
	return user
}

func TestTheVMMIsConfinedAndEndsWithTheLease(t *testing.T) {
	t.Parallel()
	r, role := newRig(t, "SANDTRAIL_LEASE=15s")
	worker := r.Join("vms", "2", role, "SANDTRAIL_BACKEND=microvm")
	stdoutOf(t, r.Do(patient(job.Job{Workspace: "w", Cmd: "sudo setsid sleep 1000 > /dev/null 2>&1 &", Limits: job.Limits{Memory: 64 * job.MiB}})))
	// The pool starts another like it, for the next workspace.
	var vmms []string
	testenv.Await(t, "a spare VM", func() bool {
		vmms = runningVMMs(t, r)
		return len(vmms) == 2 && !slices.ContainsFunc(vmms, func(id string) bool { return !strings.Contains(docker(t, "top", id), "qemu") })
	})
	testenv.Await(t, "the spare's QEMU to have started its threads", func() bool {
		return !slices.ContainsFunc(vmms, func(id string) bool {
			return strings.Count(docker(t, "top", id, "-L", "-o", "pid,comm"), "qemu") < 3
		})
	})
	if checkConfinement(t, vmms[0]) == checkConfinement(t, vmms[1]) {
		t.Error("two VMMs have one user")
	}
	worker.Signal(syscall.SIGSTOP)
	testenv.Await(t, "the end of a frozen worker's VMs", func() bool { return len(runningVMMs(t, r)) == 0 })
	worker.Kill()
}

// flipByte changes a file that is read-only, and leaves its size and its time of modification as they were.
func flipByte(t *testing.T, path string) {
	before, err := os.Stat(path)
	testenv.Must(t, err)
	testenv.Must(t, os.Chmod(path, 0o644))
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	testenv.Must(t, err)
	defer file.Close()
	last := make([]byte, 1)
	_, err = file.ReadAt(last, before.Size()-1)
	testenv.Must(t, err)
	_, err = file.WriteAt([]byte{^last[0]}, before.Size()-1)
	testenv.Must(t, err)
	testenv.Must(t, os.Chtimes(path, before.ModTime(), before.ModTime()))
}

func TestAFileThatLacksItsHashRunsNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	r, role := newRig(t, "SANDTRAIL_MICROVM_DIR="+dir, "SANDTRAIL_BACKEND=microvm")
	pinned := func(pattern, field string) string {
		pins, _ := filepath.Glob(filepath.Join(dir, pattern))
		text, err := os.ReadFile(pins[0])
		testenv.Must(t, err)
		var pin map[string]json.RawMessage
		testenv.Must(t, json.Unmarshal(text, &pin))
		return filepath.Join(dir, strings.Trim(string(pin[field]), `"`))
	}
	mentions(t, r.Run("worker", "run").Stderr, "has no kernel for microVMs; run `worker images build microvm`")
	for field, name := range map[string]string{"kernel_sha256": "the kernel", "initramfs_sha256": "the initramfs"} {
		r.OK("worker", "images", "build", "microvm")
		flipByte(t, pinned("boot.json", field))
		mentions(t, r.Run("worker", "run").Stderr, name+", "+dir, "is pinned to")
	}
	r.OK("worker", "images", "build", "microvm")

	r.Join("vms", "1", role)
	echo := patient(job.Job{Cmd: "echo ran"})
	equal(t, "a job whose disk is made on demand", stdoutOf(t, r.Do(echo)), "ran\n")
	flipByte(t, pinned("*.disk.json", "disk_sha256"))
	testenv.Await(t, "the end of the VM that reads the disk", func() bool { return len(runningVMMs(t, r)) == 0 })
	refused := r.Do(echo)
	equal(t, "the job", string(refused.Status)+refused.Stdout, string(job.Error))
	mentions(t, refused.Message, "an image's disk", "is pinned to")
	r.OK("worker", "images", "build", "microvm")
	if left, _ := filepath.Glob(filepath.Join(dir, "*")); len(left) != 3 {
		t.Errorf("the damaged disk was not removed: %q", left)
	}
}

func TestDoctorBootsAVMToTryKVM(t *testing.T) {
	t.Parallel()
	shell := testenv.NewShell(t, "SANDTRAIL_MICROVM_DIR="+testenv.MicroVMDir(t))
	// Which of the two it is depends on the machine.
	if out := shell.Run("worker", "doctor", "--backend", "microvm"); out.Code != 0 {
		mentions(t, out.Stdout, "FAIL", "KVM", "set microvm.emulate, which is no security boundary")
	} else if mentions(t, out.Stdout, "a job ran"); strings.Contains(out.Stdout, "emulated") {
		t.Errorf("it emulated unasked:\n%s", out.Stdout)
	}
}
