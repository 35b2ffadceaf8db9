package executor_test

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

var backends = map[string]func(*testing.T, ...executor.Mount) executor.Backend{
	"docker": dockerBackend, "gvisor": gvisorBackend, "bubblewrap": bubblewrapBackend, "python-warm": dockerBackend,
}

// TestConformance holds every backend to the same behaviour. A backend's cases share one pool, so each
// also shows that it was not harmed by the one before.
func TestConformance(t *testing.T) {
	if *testenv.InMicroVMs {
		backends["microvm"] = microVMBackend
	}
	for backend, open := range backends {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, open(t, mounts(t)...), executor.Options{})
			r.warm = backend == "python-warm"
			for _, cases := range []map[string]func(*testing.T, rig){conformance, sandboxConformance, contentConformance} {
				for _, name := range slices.Sorted(maps.Keys(cases)) {
					t.Run(name, func(t *testing.T) { cases[name](t, r) })
				}
			}
		})
	}
}

const small = 48 * job.MiB

var conformance = map[string]func(*testing.T, rig){
	"streams and exit code": func(t *testing.T, r rig) {
		got := r.run(t, job.Job{Cmd: `echo out; echo err >&2; exit 137`})
		got.want(t, job.Failed, "out\n")
		if got.stderr() != "err\n" || *got.ExitCode != 137 || got.Signal != "" || got.Limit != "" {
			t.Errorf("got %+v, stderr %q", got.Outcome, got.stderr())
		}
	},
	"signal": func(t *testing.T, r rig) {
		if got := r.run(t, job.Job{Cmd: `kill -SEGV $$`}); got.Status != job.Failed || got.Signal != "SIGSEGV" || got.ExitCode != nil {
			t.Errorf("got %+v", got.Outcome)
		}
	},
	"any bytes pass through": func(t *testing.T, r rig) {
		data := make([]byte, 3<<20+17)
		_, _ = rand.NewChaCha8([32]byte{1}).Read(data)
		for _, size := range []int{0, 1, 64 << 10, 256 << 10, len(data)} {
			r.run(t, job.Job{Cmd: "cat", Stdin: string(data[:size])}).want(t, job.Succeeded, string(data[:size]))
		}
		r.run(t, job.Job{Cmd: "head -c 1", Stdin: string(data)}).want(t, job.Succeeded, string(data[:1]))
	},
	"arguments and variables": func(t *testing.T, r rig) {
		j := job.Job{Cmd: `printf '%s|' "$@" "$A" "$HOME"`, Args: []string{"$(id)", "", "-x"}, Env: map[string]string{"A": "a\n'b'"}}
		r.run(t, j).want(t, job.Succeeded, "$(id)||-x|a\n'b'|/sandbox|")
		j.Cmd = strings.Repeat("# a long command\n", 20000) + j.Cmd
		r.run(t, j).want(t, job.Succeeded, "$(id)||-x|a\n'b'|/sandbox|")
	},
	"an ordinary, powerless account": func(t *testing.T, r rig) {
		r.run(t, job.Job{Cmd: `set -e; whoami; [ $(id -u) != 0 ]; pwd > /dev/stdout; touch ~/a /tmp/a /dev/shm/a; nproc
			for path in /a /usr/a /etc/a /etc/passwd /dev/a /var/tmp/a; do if (: >> $path) 2> /dev/null; then echo wrote $path; fi; done
			cp /bin/true mine; ./mine; grep CapEff /proc/self/status; for fd in {3..20}; do if (: <&$fd) 2> /dev/null; then echo has $fd; fi; done
			 grep -c : /proc/net/dev`,
		}).want(t, job.Succeeded, "sandbox\n/sandbox\n1\nCapEff:\t0000000000000000\n1\n")
	},
	"wall limit": func(t *testing.T, r rig) {
		limit := (slow + 2) * time.Second
		got := r.run(t, limited(job.Job{Cmd: "echo so far; trap '' TERM; sleep 1000"}, job.Limits{Wall: job.Duration(limit)}))
		got.want(t, job.TimedOut, "so far\n")
		if got.Limit != job.LimitWall || got.Usage.WallMS < limit.Milliseconds() || len(got.security) != 1 {
			t.Errorf("got %+v, %+v, %+v", got.Outcome, got.Usage, got.security)
		}
	},
	"cpu limit counts children": func(t *testing.T, r rig) {
		got := r.run(t, limited(job.Job{Cmd: "(while :; do :; done) & sleep 1000"}, job.Limits{CPU: job.Duration(300 * time.Millisecond)}))
		if got.Status != job.TimedOut || got.Limit != job.LimitCPU || got.Usage.CPUMS < 300 {
			t.Errorf("got %+v, %+v", got.Outcome, got.Usage)
		}
	},
	"output limit": func(t *testing.T, r rig) {
		limits := job.Limits{Output: 1000}
		r.run(t, limited(job.Job{Cmd: "yes"}, limits)).want(t, job.OutputLimit, strings.Repeat("y\n", 500))
		r.run(t, limited(job.Job{Cmd: "printf %1000s"}, limits)).want(t, job.Succeeded, strings.Repeat(" ", 1000))
		if got := r.run(t, limited(job.Job{Cmd: "printf %500s; printf %501s >&2"}, limits)); got.Status != job.OutputLimit {
			t.Errorf("both streams together: got %+v", got.Outcome)
		}
	},
	"memory limit": func(t *testing.T, r rig) {
		for _, j := range []job.Job{
			{Cmd: "printf -v x %400000000s"},
			{Cmd: "(printf -v x %400000000s); sleep 1000"},
			{Cmd: "head -c 400M /dev/zero > file; sleep 1000", Limits: job.Limits{Disk: job.GiB}},
		} {
			j.Limits.Memory = small
			if got := r.run(t, j); got.Status != job.OutOfMemory || got.Limit != job.LimitMemory {
				t.Errorf("%s: got %+v", j.Cmd, got.Outcome)
			}
		}
	},
	"peak memory is the job's own": func(t *testing.T, r rig) {
		if got := r.run(t, python("import time\nx = b'x' * (100 << 20)\ntime.sleep(0.1)")).Usage.MemoryBytes; got < 100<<20 || got > 140<<20 {
			t.Errorf("100 MiB were measured as %d", got)
		}
		if got := r.run(t, job.Job{Runtime: "python", Cmd: "true"}).Usage.MemoryBytes; got > 20<<20 {
			t.Errorf("the next job was measured as %d", got)
		}
	},
	"disk limit": func(t *testing.T, r rig) {
		limits := job.Limits{Memory: small, Disk: 8 * job.MiB}
		r.run(t, limited(job.Job{Cmd: `for d in . /tmp /dev/shm; do head -c 9M /dev/zero 2>&1 > $d/f | grep -c 'No space'; du -m $d/f | cut -f1; done`}, limits)).
			want(t, job.Succeeded, "1\n8\n1\n2\n1\n2\n")
		got := r.run(t, limited(job.Job{Code: strings.Repeat("#", 9<<20)}, limits))
		if got.Status != job.SetupFailed || got.Limit != job.LimitDisk {
			t.Errorf("code that does not fit: got %+v", got.Outcome)
		}
	},
	"process limit": func(t *testing.T, r rig) {
		const forks = `
import os, time
n = 1
for _ in range(30):
    try:
        if os.fork() == 0:
            time.sleep(1000)
        n += 1
    except BlockingIOError:
        pass
`
		limits := job.Limits{Processes: 12}
		if !strings.Contains(r.backend.Enforcement(), "processes by polling") {
			r.run(t, limited(python(forks+"print(8 <= n <= 12)"), limits)).want(t, job.Succeeded, "True\n")
			return
		}
		// Where the kernel may let a fork through, a job that is past the limit is stopped instead.
		if got := r.run(t, limited(python(forks+"if n > 12: time.sleep(1000)\nprint('held')"), limits)); got.Limit != job.LimitProcesses {
			got.want(t, job.Succeeded, "held\n")
		}
	},
	"a fork bomb ends with its job": func(t *testing.T, r rig) {
		bomb := limited(job.Job{Cmd: `exec 2> /dev/null; b() { b | b & }; b; while :; do :; done`}, job.Limits{Wall: job.Duration(time.Second), Processes: 16})
		outcome, err := r.Run(t.Context(), r.task(t, bomb), new(transcript))
		// Where the kernel will not refuse a fork, the bomb can starve the guest, and then the box is destroyed.
		lost := err != nil && strings.Contains(r.backend.Enforcement(), "processes by polling")
		if outcome.Status != job.TimedOut && outcome.Status != job.Failed && !lost {
			t.Errorf("got %+v, %v", outcome, err)
		}
		r.run(t, job.Job{Cmd: "echo next", Limits: job.Limits{Processes: 16}}).want(t, job.Succeeded, "next\n")
	},
	"signalling every process harms nothing": func(t *testing.T, r rig) {
		r.run(t, job.Job{Cmd: `for s in $(seq 64); do kill -$s -1 1 2> /dev/null; done; echo alive`}).want(t, job.Succeeded, "alive\n")
	},
	"orphans neither pile up nor hold the job": func(t *testing.T, r rig) {
		r.run(t, job.Job{Cmd: `for i in $(seq 150); do (true &); done; setsid sleep 1000 & echo done`}).want(t, job.Succeeded, "done\n")
	},
	"the next job finds nothing": func(t *testing.T, r rig) {
		const look = `
import os, socket, subprocess
print(os.listdir("/sandbox"), os.listdir("/tmp"), os.listdir("/dev/shm"), oct(os.stat("/sandbox").st_mode))
print(subprocess.getoutput("grep -ls '^sleep' /proc/[0-9]*/comm; ls /dev/mqueue 2> /dev/null; tail -n +2 /proc/sysvipc/shm 2> /dev/null"))
socket.socket().bind(("127.0.0.1", 8000))`
		for _, litter := range []job.Job{
			{Cmd: `mkdir -p a/b/c /tmp/.d; touch a/b/c/e /dev/shm/f /dev/mqueue/g; ln -s / h; mkfifo i; setsid sleep 1000 & chmod 0 a/b a /tmp/.d .`},
			{Cmd: `ipcmk -M 4096`},
			{Code: "import socket\ns = socket.create_server(('127.0.0.1', 8000))\nc = socket.create_connection(('127.0.0.1', 8000))\ns.accept()[0].close()"},
			{Code: "import os\nfor i in range(3000): os.mkdir('deep'); os.chdir('deep')"},
		} {
			litter.Runtime = "python"
			r.run(t, litter)
			r.run(t, python(look)).want(t, job.Succeeded, "['main.py'] [] [] 0o40755\n\n")
		}
	},
	"cancelling kills": func(t *testing.T, r rig) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		outcome, err := r.Run(ctx, r.task(t, job.Job{Cmd: "echo ready; sleep 1000"}), &transcript{onOutput: cancel})
		if err != nil || outcome.Status != job.Cancelled {
			t.Errorf("got %+v, %v", outcome, err)
		}
	},
	"a lease that is not extended kills": func(t *testing.T, r rig) {
		for _, left := range []time.Duration{-time.Second, 2 * time.Second} {
			task, until, out := r.task(t, job.Job{Cmd: "echo ran; sleep 1000"}), time.Now().Add(left), new(transcript)
			task.Lease = func() time.Time { return until }
			if _, err := r.Run(t.Context(), task, out); !errors.Is(err, executor.ErrLease) || (left < 0 && out.stdout() != "") {
				t.Errorf("with %v left: got %v, stdout %q", left, err, out.stdout())
			}
		}
	},
	"a missing interpreter is our fault": func(t *testing.T, r rig) {
		task := r.task(t, job.Job{Code: "x"})
		task.Runtime.Run = []string{"no-such-interpreter", "{file}"}
		if got := r.runTask(t, task); got.Status != job.Error || !strings.Contains(got.Message, "no-such-interpreter") {
			t.Errorf("got %+v", got.Outcome)
		}
	},
}
