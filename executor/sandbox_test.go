package executor_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/executor/microvm"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

// mounts shows one folder twice. Anyone may reach and write it, so only the mount can forbid that.
func mounts(t *testing.T) []executor.Mount {
	dir, err := os.MkdirTemp("", "sandtrail-mount-")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	testenv.Must(t, os.Chmod(dir, 0o777))
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "given"), []byte("from the host\n"), 0o644))
	return []executor.Mount{{Source: dir, Target: "/mnt/fixed"}, {Source: dir, Target: "/mnt/open", Writable: true}}
}

const canary = "canary-5f3a9c1e77"

var sandboxConformance = map[string]func(*testing.T, rig){
	"mounts": func(t *testing.T, r rig) {
		if r.backend.Describe() == microvm.Name {
			task := r.task(t, job.Job{Cmd: "true"})
			task.Mounts = mounts(t)[:1]
			if _, err := r.Run(t.Context(), task, new(transcript)); !errors.Is(err, executor.ErrNotStarted) {
				t.Errorf("a VM with a folder of the host's: got %v", err)
			}
			return
		}
		r.run(t, job.Job{Cmd: `cat /mnt/fixed/given; touch /mnt/fixed/a 2> /dev/null || echo refused; touch /mnt/open/b && echo wrote`}).
			want(t, job.Succeeded, "from the host\nrefused\nwrote\n")
	},
	"files go in, and come out of a failed job": func(t *testing.T, r rig) {
		got := r.run(t, job.Job{
			Files:   map[string]string{"./in/a b": "\x00\xff", "/sandbox/tool": "#!/bin/bash\necho tool", "in/empty": ""},
			Workdir: "w/x", Outputs: []string{"out", "**/*.txt", "absent"},
			Cmd: `pwd; cd; ./tool > w/t.txt; mv in out; ln -s /etc/passwd out/link; ln -s /etc out/dir; mkfifo out/pipe
				truncate -s 100M out/huge; exit 1`,
		})
		got.want(t, job.Failed, "/sandbox/w/x\n")
		if want := map[string]string{"out/a b": "\x00\xff", "out/empty": "", "w/t.txt": "tool\n"}; !reflect.DeepEqual(got.files, want) {
			t.Errorf("got %q", got.files)
		}
		const skipped = "[{out/dir it is a symbolic link} {out/huge its 104857600 bytes are past the limit on the files' total size} " +
			"{out/link it is a symbolic link} {out/pipe it is not a regular file} {absent nothing matches}]"
		if fmt.Sprint(got.SkippedFiles) != skipped {
			t.Errorf("left out: %v", got.SkippedFiles)
		}
	},
	"code does not overwrite a file": func(t *testing.T, r rig) {
		r.run(t, job.Job{Code: "cat main.sh", Files: map[string]string{"main.sh": "mine"}}).want(t, job.Succeeded, "mine")
	},
	"setup": func(t *testing.T, r rig) {
		task := r.task(t, job.Job{Setup: "echo job $A; cp a b", Cmd: "cat b", Env: map[string]string{"A": "x"}})
		task.ImageSetup = "echo image; echo made > a"
		got := r.runTask(t, task)
		if got.want(t, job.Succeeded, "made\n"); got.text(job.PhaseSetup, job.Stdout) != "image\njob x\n" {
			t.Errorf("setup wrote %q", got.text(job.PhaseSetup, job.Stdout))
		}
		got = r.run(t, job.Job{Setup: "echo why > log; exit 4", Cmd: "echo ran", Outputs: []string{"log"}})
		if got.want(t, job.SetupFailed, ""); got.files["log"] != "why\n" || !strings.Contains(got.Message, "code 4") {
			t.Errorf("got %+v, %q", got.Outcome, got.files)
		}
		got = r.run(t, job.Job{Setup: "sleep 1000", Cmd: "echo ran", Limits: job.Limits{Setup: job.Duration(100 * time.Millisecond)}})
		if got.want(t, job.SetupFailed, ""); got.Limit != job.LimitSetup {
			t.Errorf("got %+v", got.Outcome)
		}
	},
	"compiling has its own box": func(t *testing.T, r rig) {
		// This compiler needs more memory than the job has, and uses what setup made.
		task := r.task(t, job.Job{Code: "echo built", Setup: "echo 'echo header' > h", Limits: job.Limits{Memory: small}})
		task.Runtime.Compile = []string{"bash", "-c", "printf -v x %60000000s; echo compiling >&2; cat h {file} > {out}/p; chmod +x {out}/p"}
		task.Runtime.Run = []string{"bash", "-c", "{out}/p"}
		got := r.runTask(t, task)
		if got.want(t, job.Succeeded, "header\nbuilt\n"); got.text(job.PhaseCompile, job.Stderr) != "compiling\n" {
			t.Errorf("the compiler wrote %q", got.text(job.PhaseCompile, job.Stderr))
		}
		task.Runtime.Compile, task.Job.Setup = []string{"false"}, ""
		r.runTask(t, task).want(t, job.CompileFailed, "")
	},
	"secrets are masked everywhere": func(t *testing.T, r rig) {
		got := r.run(t, job.Job{
			Secrets: map[string]string{"TOKEN": canary}, Env: map[string]string{"GODEBUG": "crash", "GOMEMLIMIT": "1"}, Setup: "echo $TOKEN",
			Cmd:     `echo ${#TOKEN}; echo $TOKEN > $TOKEN; ln -s a l$TOKEN; printf ${TOKEN::6}; sleep 0.1; echo ${TOKEN:6}; printf ${TOKEN::6}; echo $TOKEN`,
			Outputs: []string{"*"}, Limits: job.Limits{Output: 40},
		})
		got.want(t, job.OutputLimit, "17\n***\ncanary***")
		if got.text(job.PhaseSetup, job.Stdout) != "***\n" || got.files["***"] != "***\n" || got.SkippedFiles[0].Path != "l***" {
			t.Errorf("got %q, %q, %v", got.text(job.PhaseSetup, job.Stdout), got.files, got.SkippedFiles)
		}
		if last := got.security[len(got.security)-1]; last.Type != job.SecretMasked || last.Secret != "TOKEN" {
			t.Errorf("got %+v", got.security)
		}
	},
	"watched system calls are denied": func(t *testing.T, r rig) {
		got := r.run(t, python(`
import ctypes
c = ctypes.CDLL(None, use_errno=True)
print({c.mount(b"none", b"/tmp", b"tmpfs", 0, None) for _ in range(100)}, c.ptrace(16, 1, 0, 0), c.unshare(0x10000000), ctypes.get_errno(), c.unshare(0x200))`))
		got.want(t, job.Succeeded, "{-1} -1 -1 1 0\n")
		counts, want := map[string]int64{}, map[string]int64{"mount": 100, "ptrace": 1, "unshare": 1}
		for _, event := range got.security {
			counts[event.Syscall] += event.Count
		}
		if strings.Contains(r.backend.Enforcement(), "not recorded") {
			clear(want)
		}
		if !reflect.DeepEqual(counts, want) || len(got.security) > 12 {
			t.Errorf("got %+v", got.security)
		}
	},
	"a job can trace its own processes, and no others": func(t *testing.T, r rig) {
		got := r.run(t, python(`
import ctypes, os, time
c = ctypes.CDLL(None, use_errno=True)
ATTACH, SEIZE, SETOPTIONS, TRACEEXIT = 16, 0x4206, 0x4200, 0x40
word = ctypes.c_long(7)
place = (ctypes.c_size_t * 2)(ctypes.addressof(word), 8)
def errno(result): return ctypes.get_errno() if result < 0 else 0
def memory(call, pid): return errno(call(pid, place, ctypes.c_long(1), place, ctypes.c_long(1), ctypes.c_long(0)))
if not (child := os.fork()):
    time.sleep(60)
print(errno(c.ptrace(ATTACH, child, None, None)), os.WIFSTOPPED(os.waitpid(child, 0)[1]), errno(c.ptrace(SETOPTIONS, child, None, ctypes.c_long(TRACEEXIT))))
others = {int(task) for pid in ("1", os.getppid()) for task in os.listdir(f"/proc/{pid}/task")}
print({errno(c.ptrace(request, pid, None, None)) for pid in others for request in (ATTACH, SEIZE)},
      all(memory(call, pid) for pid in others for call in (c.process_vm_readv, c.process_vm_writev)),
      any(os.access(f"/proc/{pid}/mem", os.R_OK) for pid in others))`))
		got.want(t, job.Succeeded, "0 True 22\n{1} True False\n")
		denied := map[string]bool{}
		for _, event := range got.security {
			denied[event.Syscall] = true
		}
		if len(denied) != 3 && !strings.Contains(r.backend.Enforcement(), "not recorded") {
			t.Errorf("got %+v", got.security)
		}
	},
	"merged streams keep their order": func(t *testing.T, r rig) {
		j := python("import os\nfor i in range(6): os.write(1 + i % 2, b'%d' % i)")
		j.MergeStderr = true
		r.run(t, j).want(t, job.Succeeded, "012345")
	},
	"a workspace keeps what earlier jobs left": func(t *testing.T, r rig) {
		var workspace executor.Workspace
		defer r.CloseWorkspace(&workspace)
		task := func(j job.Job) executor.Task {
			task := r.task(t, j)
			task.Workspace = &workspace
			return task
		}
		r.runTask(t, task(job.Job{Cmd: `echo $T > note; while :; do echo noise; sleep 0.05; done & echo $! > kept`, Secrets: map[string]string{"T": canary}}))
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		outcome, err := r.Run(ctx, task(job.Job{Cmd: `setsid sleep 1000 & echo $! > doomed; echo ready; wait`}), &transcript{onOutput: cancel})
		if err != nil || outcome.Status != job.Cancelled {
			t.Errorf("got %+v, %v", outcome, err)
		}
		got := r.runTask(t, task(job.Job{Cmd: `cat note; for p in kept doomed; do kill -0 $(< $p) 2> /dev/null && echo $p; done; true`, Outputs: []string{"note"}}))
		if got.want(t, job.Succeeded, "***\nkept\n"); got.files["note"] != "***\n" {
			t.Errorf("got %q", got.files)
		}
	},
}

func TestRuntimes(t *testing.T) {
	t.Parallel()
	r := newRig(t, dockerBackend(t), executor.Options{})
	for _, c := range [][2]string{
		{"bash", `echo "é$1"`},
		{"python", `import sys, threading, subprocess; subprocess.run("true"); print("é" + sys.argv[1])`},
		{"node", `require("node:child_process").execSync("true"); console.log("é" + process.argv[2])`},
		{"node", `import { readFile } from "node:fs/promises"; await readFile("/etc/passwd"); console.log("é" + process.argv[2])`},
		{"bun", `const a: string = process.argv[2]; console.log("é" + a)`},
		{"deno", `const a: string = Deno.args[0]; console.log("é" + a)`},
		{"c", "\uFEFF#include <math.h>\r\n#include <stdio.h>\r\nint main(int n, char **v) { printf(\"é%s\\n\", v[(int)cbrt(n)]); }"},
		{"cpp", "#include <cstdio>\nint d(int n) { volatile char p[64] = {1}; return n ? d(n - 1) + p[0] : 1; }\n" +
			"int main(int, char **v) { std::printf(\"é%s\\n\", v[d(1000000) > 0]); }"},
		{"java", "\uFEFFpackage a.b;\r\n// public class Wrong\r\nclass First { public class Inner {} }\r\n" +
			"public final class Any { public static void main(String[] a) { System.out.println(\"é\" + a[0]); } }"},
		{"java", `class Other { public static void main(String[] a) { System.out.println("é" + a[0]); } }`},
	} {
		got := r.run(t, job.Job{Runtime: c[0], Code: c[1], Args: []string{"x"}})
		if got.Status != job.Succeeded || got.stdout() != "éx\n" || len(got.security) > 0 {
			t.Errorf("%s: %s, %q, %q, %q, events %+v", c[0], got.Message, got.stdout(), got.stderr(), got.text(job.PhaseCompile, job.Stderr), got.security)
		}
	}
}

func TestBoxesThatHeldSecretsOrWereAttackedAreNotReused(t *testing.T) {
	t.Parallel()
	r := newRig(t, dockerBackend(t), executor.Options{})
	for _, j := range []job.Job{{Cmd: "id -u", Secrets: map[string]string{"A": canary}}, {Cmd: "id -u; unshare --user true"}} {
		if box := r.run(t, j).stdout(); box == r.run(t, job.Job{Cmd: "id -u"}).stdout() {
			t.Errorf("the box of %+v was used again", j)
		}
	}
}

func TestMountsCannotCoverTheSandbox(t *testing.T) {
	for _, target := range []string{"/", "/sandbox", "/sandbox/a", "/tmp", "/dev/shm", "/proc/1", "/etc", "/.sandtrail", "/a/../tmp", "//tmp", "data"} {
		if (executor.Mount{Source: "/srv", Target: target}).Validate() == nil {
			t.Errorf("%s was allowed", target)
		}
	}
	testenv.Must(t, executor.Mount{Source: "/srv", Target: "/tmpdata"}.Validate())
}
