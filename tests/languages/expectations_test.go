package languages_test

import (
	"net"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

const leak = "#include <stdlib.h>\nint main(void) { for (int i = 0; i < 9; i++) { void *volatile p = malloc(99); p = 0; } }"

func TestWhatProgramsExpect(t *testing.T) {
	t.Parallel()
	f := working(t)
	sanitized := func(kind, code string) job.Job {
		return job.Job{Runtime: "c", Code: code, CompileArgs: []string{"-fsanitize=" + kind, "-g", "-O0"}}
	}
	debugged := func(command, code string) job.Job {
		return job.Job{Runtime: "c", Cmd: "gcc -g a.c && " + command, Files: map[string]string{"a.c": code}, Limits: job.Limits{Wall: job.Duration(testenv.Patience)}}
	}
	for name, c := range map[string]struct {
		job    job.Job
		status job.Status
		output string
	}{
		"a clean program under AddressSanitizer": {sanitized("address,undefined", "int main(void) {}"), job.Succeeded, ""},
		"a leak under AddressSanitizer":          {sanitized("address", leak), job.Failed, "detected memory leaks"},
		"ThreadSanitizer":                        {sanitized("thread", "int main(void) {}"), job.Succeeded, ""},
		"valgrind":                               {debugged("valgrind ./a.out", leak), job.Succeeded, "definitely lost: 891 bytes"},
		"gdb": {
			debugged("gdb -batch -ex run -ex 'print n' a.out 2>&1 | grep -v ^Using | (! grep -i 'error\\|warning' <(tee /dev/stderr))", "int main(void) { int n = 42, *p = 0; return *p; }"),
			job.Succeeded, "$1 = 42",
		},
		"compiler arguments and a shell": {
			job.Job{Runtime: "cpp", CompileArgs: []string{`-DS="$(id); x"`}, Code: "int main() { __builtin_puts(S); }"}, job.Succeeded, "$(id); x",
		},
		"compiler arguments for Java":        {job.Job{Runtime: "java", Code: "class A {}", CompileArgs: []string{"--no-such"}}, job.CompileFailed, "--no-such"},
		"compiler arguments and no compiler": {job.Job{Runtime: "python", CompileArgs: []string{"-O"}}, job.Rejected, "has no compiler"},
		"ONLINE_JUDGE without tests": {
			job.Job{Runtime: "c", Code: "#ifdef ONLINE_JUDGE\n#error\n#endif\n#include <stdlib.h>\nint main(void) { return !!getenv(\"ONLINE_JUDGE\"); }"}, job.Succeeded, "",
		},
		"deep recursion in Node":    {job.Job{Runtime: "node", Code: "const f = n => n && f(n - 1) + 1; console.log(f(200000))"}, job.Succeeded, "200000"},
		"endless recursion in Node": {job.Job{Runtime: "node", Code: "const f = n => f(n + 1) + 1; f(0)"}, job.Failed, "RangeError"},
		"process.exit in Node": {
			job.Job{Runtime: "node", Code: "process.stdout.write('x'.repeat(300000) + 'end'); process.exit(0)"}, job.Succeeded, "xend",
		},
		"a virtual environment and a locale": {
			job.Job{Runtime: "python", Limits: job.Limits{Wall: job.Duration(testenv.Patience)}, Cmd: `python3 -m venv v && test -x v/bin/pip &&
				LC_ALL=en_US.UTF-8 v/bin/python -c 'import locale; locale.setlocale(locale.LC_ALL, ""); print(locale.currency(1.5))'`},
			job.Succeeded, "$1.50",
		},
		"imports of inline Python": {
			job.Job{
				Runtime: "python-warm", Workdir: "src", Env: map[string]string{"PYTHONPATH": "/sandbox/lib"}, Code: "import a, b, c; print(a.n + b.n + c.n)",
				Files: map[string]string{"a.py": "n = 'x'", "src/b.py": "n = 'y'", "lib/c.py": "n = 'z'"},
			},
			job.Succeeded, "xyz",
		},
		"everyday tools": {
			job.Job{Cmd: "hash unzip zip xz make patch file wget less rg && git init -q r && git -C r commit --allow-empty -m first"}, job.Succeeded, "first",
		},
		"compile and run scripts": {
			job.Job{Runtime: "scripts", Code: "./a.out; cat note; ls -A", Files: map[string]string{
				"compile": "gcc a.c; echo new > note", "note": "old", "a.c": `int main(void) { __builtin_puts("hi"); }`,
			}},
			job.Succeeded, "hi\nnew\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := in(t, f)
			got := f.Do(c.job)
			want(t, got, c.status, c.output)
			events := testenv.Query[string](t, f.Store, "SELECT coalesce(string_agg(e::text, ' '), '') FROM audit.security_events e WHERE job_id = $1", got.ID)
			if events != "" && got.Status != job.Rejected {
				t.Errorf("the job raised %s", events)
			}
		})
	}
}

func TestPackagesFromTheRealIndex(t *testing.T) {
	t.Parallel()
	runtimes := []string{"python"}
	if *all {
		runtimes = append(runtimes, "pypy", "python-data")
	}
	// The index may be a mirror on a private address, which the operator must allow.
	var addresses []string
	indexes := working(t).Do(job.Job{Runtime: "python", Cmd: executor.BuiltinRuntimes()["python"].OnDemand.Indexes})
	for _, index := range append(strings.Fields(indexes.Stdout), strings.Fields(os.Getenv("PIP_INDEX_URL"))...) {
		parsed, err := url.Parse(index)
		testenv.Must(t, err)
		found, _ := net.DefaultResolver.LookupHost(t.Context(), parsed.Hostname())
		addresses = append(addresses, found...)
	}
	f := working(t, "SANDTRAIL_NETGUARD_ALLOW_ADDRESSES="+strings.Join(addresses, ","))
	for _, runtime := range runtimes {
		got := f.Do(job.Job{Runtime: runtime, Packages: []string{"six==1.16.0"}, Code: "import six; print(six.__version__, six.__file__)"})
		want(t, got, job.Succeeded, "1.16.0 /packages/six.py")
	}
}
