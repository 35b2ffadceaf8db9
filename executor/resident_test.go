package executor_test

import (
	"fmt"
	"maps"
	"testing"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/job"
)

// forked is true in a fork of the resident, which has modules that the program did not import.
const forked = "import sys; print('fractions' in sys.modules)"

func TestWarmPythonBehavesAsPython(t *testing.T) {
	t.Parallel()
	r := newRig(t, dockerBackend(t), executor.Options{})
	for name, j := range map[string]job.Job{
		"main": {Args: []string{"a b", "é"}, FileName: "x.py", Workdir: "w", Code: `import sys, os, __main__
print(__name__, __file__, sys.argv, sys.orig_argv, sys.path, os.getcwd(), sorted(vars(__main__)), __doc__, __spec__, sys.flags, os.umask(0))`},
		"variables": {Env: map[string]string{"A": "é=b"}, Code: `import os, subprocess
print(sorted(i for i in os.environ.items() if i[0] != "HOSTNAME"), subprocess.getoutput("echo $A"), os.path.expanduser("~"))`},
		"confinement": {Limits: job.Limits{Processes: 20}, Code: `import os, resource
print([l for l in open("/proc/self/status") if l.startswith(("CapEff", "CapPrm", "NoNew", "Seccomp", "SigBlk", "SigIgn", "Groups"))], os.getuid() > 0,
      [resource.getrlimit(r) for r in range(16)], open("/proc/self/oom_score_adj").read(), len(os.sched_getaffinity(0)),
      sorted(os.listdir("/proc/self/fd")), os.getpgid(0) == os.getpid())`},
		"stdin":       {Stdin: "1 é\n\xff", Code: "import sys\nprint(input(), ascii(sys.stdin.read()), file=open('/dev/stdout', 'w'))"},
		"exit":        {Code: "import sys; sys.exit(259)"},
		"exit text":   {Code: "raise SystemExit('why')"},
		"traceback":   {Code: "def f():\n    1 / 0\ntry:\n    f()\nexcept Exception as e:\n    raise ValueError('x') from e"},
		"syntax":      {Code: "x = (1,\nprint('a' 1)"},
		"encoding":    {Code: "# coding: latin-1\r\nprint('\xe9')\r\n"},
		"interrupt":   {Code: "raise KeyboardInterrupt"},
		"hook":        {Code: "import sys\nsys.excepthook = lambda *a: print(a[0])\n{}[0]"},
		"recursion":   {Code: "def f(n):\n    try: return f(n + 1)\n    except RecursionError: return n\nprint(f(0))"},
		"ending":      {Code: "import atexit, threading, time\natexit.register(print, 'exit')\nthreading.Thread(target=lambda: (time.sleep(0.1), print('thread'))).start()"},
		"finalizers":  {Code: "word = 'gone'\nclass A:\n    def __del__(self): print(word)\na = A()"},
		"open file":   {Outputs: []string{"f"}, Code: "f = open('f', 'w')\nf.write('kept')\ndef g(): pass"},
		"own stdout":  {Code: "import sys, io\nsys.stdout = io.TextIOWrapper(io.BufferedWriter(sys.stdout.buffer))\nprint('late')"},
		"C's stdout":  {Code: "import ctypes\nctypes.CDLL(None).printf(b'from C')"},
		"own module":  {Files: map[string]string{"random.py": "print('mine')", "helper.py": "x = 1"}, Code: "import random, helper\nprint(helper.x)"},
		"processes":   {Code: "import multiprocessing as m\ndef f(x): return x * 2\nif __name__ == '__main__':\n    with m.Pool(2) as p: print(p.map(f, [1, 2]))"},
		"empty words": {Args: []string{"", "2", ""}, Env: map[string]string{"A": ""}, Code: "import os, sys\nprint(sys.argv, [os.environ['A']])"},
		"orphan":      {Code: "import os, time\nif os.fork() == 0:\n    if os.fork() == 0: time.sleep(0.05)\n    os._exit(7)\ntime.sleep(0.2)\nraise SystemExit(3)"},
		"hash seed":   {Env: map[string]string{"PYTHONHASHSEED": "1"}, Code: "print(hash('a'))"},
		"dataclasses": {Code: "import dataclasses, pickle\n@dataclasses.dataclass\nclass A:\n    x: 'int'\nprint(pickle.loads(pickle.dumps(A(1))))"},
	} {
		j.Runtime = "python"
		cold := r.run(t, j)
		j.Runtime = "python-warm"
		warm := r.run(t, j)
		tell := func(got ran) string {
			return fmt.Sprintln(got.Status, got.Message, got.stdout(), got.stderr(), got.security)
		}
		if tell(cold) != tell(warm) || !maps.Equal(cold.files, warm.files) {
			t.Errorf("%s:\npython: %s %v\npython-warm: %s %v", name, tell(cold), cold.files, tell(warm), warm.files)
		}
	}
}

func TestWarmPythonKeepsNothingOfAJob(t *testing.T) {
	t.Parallel()
	r := newRig(t, dockerBackend(t), executor.Options{})
	warm := func(code string) job.Job { return job.Job{Runtime: "python-warm", Code: code} }

	r.run(t, warm(forked)).want(t, job.Succeeded, "True\n")
	const draw = "import random; print(random.random())"
	if first := r.run(t, warm(draw)).stdout(); first == r.run(t, warm(draw)).stdout() {
		t.Error("two jobs drew the same number")
	}
	r.run(t, warm(`
import math, os, subprocess
math.pi = 3
subprocess.Popen("setsid sleep 1000 &", shell=True).wait()
for pid in filter(str.isdigit, os.listdir("/proc")):
    if os.stat("/proc/" + pid).st_uid == 0:
        for act in lambda: os.kill(int(pid), 9), lambda: open(f"/proc/{pid}/mem", "rb"):
            try:
                act()
                print("reached", pid)
            except (PermissionError, ProcessLookupError, FileNotFoundError):
                pass`)).want(t, job.Succeeded, "")
	r.run(t, warm("import math, os; print(math.pi > 3, sum(map(str.isdigit, os.listdir('/proc'))))\n"+forked)).want(t, job.Succeeded, "True 3\nTrue\n")
	if boxes := r.backend.started.Load(); boxes != 1 {
		t.Errorf("the jobs took %d boxes", boxes)
	}
}
