package languages_test

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/internal/grade"
	"github.com/sandtrail/sandtrail/internal/imagebuild"
	"github.com/sandtrail/sandtrail/job"
)

// quick are the runtimes whose images `make test` builds.
var quick = []string{"c", "java", "lua", "sqlite", "pascal"}

// singles has a program of one file for each runtime, which prints 42. A compiled one does so only with its arguments.
var singles = map[string]job.Job{
	"c":           {Code: "#include <stdio.h>\nint main(void) { int class = N; printf(\"%d\", class); }", CompileArgs: []string{"-DN=42", "-std=c99"}},
	"java":        {Code: `class A { public static void main(String[] a) { System.out.println((new int[12 << 20])[0] + 42); } }`, CompileArgs: []string{"-g"}},
	"go":          {Code: "package main\nimport \"fmt\"\nvar n string\nfunc main() { fmt.Println(n) }", CompileArgs: []string{"-ldflags", "-X main.n=42"}},
	"rust":        {Code: `fn main() { if let Some(n) = Some(42) && n > 0 { println!("{n}") } }`, CompileArgs: []string{"--edition", "2024", "-C", "opt-level=0"}},
	"csharp":      {Code: "#if N\nConsole.WriteLine(42);\n#endif", CompileArgs: []string{"-define:N"}},
	"kotlin":      {Code: `object App { @JvmStatic fun main(args: Array<String>) { println(42) } }`, CompileArgs: []string{"-nowarn"}},
	"haskell":     {Code: `main = print ((\case { () -> 42 }) ())`, CompileArgs: []string{"-XLambdaCase"}},
	"ocaml":       {Code: `let () = assert (1 = 2); print_int 42`, CompileArgs: []string{"-noassert"}},
	"pascal":      {Code: "var n: integer; begin n := 42000; writeln(n div 1000) end.", CompileArgs: []string{"-Mobjfpc"}},
	"fortran":     {Code: "print '(i2)', N\nend", CompileArgs: []string{"-cpp", "-DN=42"}},
	"ruby":        {Code: "def f(n) = n == 0 ? 42 : f(n - 1)\nputs f(200000)"},
	"php":         {Code: "<?php echo bcadd('40', '2');"},
	"r":           {Code: "cat(42)"},
	"lua":         {Code: "print(42)"},
	"perl":        {Code: "print 42"},
	"pypy":        {Code: "print(42)"},
	"python-data": {Code: "import numpy; print(numpy.int8(42))"},
	"sqlite":      {Code: "select 42"},
}

// programs returns the files of each runtime's program.
func programs(t *testing.T) map[string]map[string]string {
	archive, err := txtar.ParseFile("testdata/programs.txt")
	testenv.Must(t, err)
	byRuntime := map[string]map[string]string{}
	for _, f := range archive.Files {
		runtime, name, _ := strings.Cut(f.Name, "/")
		if byRuntime[runtime] == nil {
			byRuntime[runtime] = map[string]string{}
		}
		byRuntime[runtime][name] = string(f.Data)
	}
	return byRuntime
}

func TestEveryOptionalRuntimeHasItsPrograms(t *testing.T) {
	for name, runtime := range executor.BuiltinRuntimes() {
		if runtime.Optional && name != "scripts" && name != "similarity" && (programs(t)[name] == nil || singles[name].Code == "") {
			t.Errorf("%s has none", name)
		}
	}
}

func TestRuntimes(t *testing.T) {
	t.Parallel()
	f, names := working(t), quick
	if *all {
		names = slices.Sorted(maps.Keys(singles))
	}
	versions, err := map[string][]string{}, error(nil)
	testenv.Await(t, "the versions", func() bool {
		versions, err = f.Store.RuntimeVersions(t.Context())
		return err == nil && len(versions) > 0
	})
	listed := f.OK("worker", "images", "list")
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			f, single := in(t, f), singles[name]
			if v := versions[name]; len(v) != 1 || !regexp.MustCompile(`^\D+ \d+\.\d+`).MatchString(v[0]) || !strings.Contains(listed, v[0]) {
				t.Errorf("its version is %q, and the images are:\n%s", v, listed)
			}
			gradeProgram(t, f, name)
			single.Runtime = name
			// These are the limits that Judge0's clients get.
			single.Limits = job.Limits{Memory: 128000 * job.KiB, Processes: 60}
			if got := f.Do(single); strings.TrimSpace(got.Stdout) != "42" || got.Stderr != "" {
				want(t, got, job.Succeeded, "42 and nothing else")
			}
			single.Limits, single.Workspace = job.Limits{Memory: job.GiB, Processes: 128}, name
			want(t, f.Do(single), job.Succeeded, "42")
			f.OK("enqueue", "workspace", "close", name)
			broken := job.Failed
			if executor.BuiltinRuntimes()[name].Compile != nil {
				broken = job.CompileFailed
			}
			want(t, f.Do(job.Job{Runtime: name, Code: "<?php ) wrong ("}), broken)
		})
	}
}

// gradeProgram has `enqueue grade` find the language and the entry point of a submission of several files.
func gradeProgram(t *testing.T, f *testenv.Fleet, runtime string) {
	input := "20 22\n"
	if runtime == "sqlite" {
		input = "create table given(n); insert into given values (20), (22);"
	}
	args := []string{"grade", "--json", "--time-limit", "20", writeTree(t, map[string]string{"1.in": input, "1.ans": "42\n"}), writeTree(t, programs(t)[runtime])}
	if executor.BuiltinRuntimes()[runtime].Extensions == nil {
		args = append(args, "--runtime", runtime)
	}
	var row grade.Row
	out := f.OK("enqueue", args...)
	if err := json.Unmarshal([]byte(out), &row); err != nil || row.Verdict != job.Accepted {
		t.Errorf("got %s", out)
	}
}

func TestEachImageNamesItsOwnVersion(t *testing.T) {
	owners := map[string]string{}
	for line := range strings.Lines(testenv.NewShell(t).OK("worker", "images", "list", "--json")) {
		var image executor.Image
		testenv.Must(t, json.Unmarshal([]byte(line), &image))
		for _, name := range image.Names {
			if recipe, ours := imagebuild.RecipeOf(strings.TrimSuffix(name, ":latest")); ours && recipe != "conda" {
				if other, taken := owners[image.Version]; taken || image.Version == "" {
					t.Errorf("%s has the version %q, as has %q", name, image.Version, other)
				}
				owners[image.Version] = name
			}
		}
	}
}

func TestAnOperatorsRuntimeWins(t *testing.T) {
	runtimes, err := executor.MergeRuntimes(executor.BuiltinRuntimes(), map[string]executor.Runtime{
		"go":     {Image: "own/go", FileName: "main.go", Run: []string{"go", "run", "{file}"}},
		"prolog": {Image: "own/prolog", FileName: "main.pl", Extensions: []string{".pl"}, Run: []string{"swipl", "{file}"}},
		"rust":   {Limits: job.Limits{Memory: job.GiB}},
	})
	testenv.Must(t, err)
	if got := runtimes["go"]; got.Compile != nil || got.Optional {
		t.Errorf("the operator's go has parts of ours: %+v", got)
	}
	if got := runtimes["rust"]; got.Compile == nil || !got.Optional || got.Limits.Memory != job.GiB {
		t.Errorf("rust with a limit changed is %+v", got)
	}
	if got := executor.RuntimeFor(runtimes, "a.pl"); got != "prolog" {
		t.Errorf("a.pl is for %s", got)
	}
}

// The image of perl serves no other test but those of -all, and is quick to build.
func TestDevBuildsAnImageThatAJobNeeds(t *testing.T) {
	shell := testenv.NewShell(t)
	if strings.Contains(shell.OK("worker", "images", "list"), "sandtrail/perl:") {
		shell.OK("worker", "images", "prune", "sandtrail/perl")
	}
	dev := shell.Start("worker", "dev")
	dev.AwaitStderr("Ready")
	run := shell.Start("enqueue", "run", "-r", "perl", "-e", "print 42", "--stdin", "")
	dev.AwaitStderr("building sandtrail/perl")
	if got := run.Wait(); got.Stdout != "42" {
		t.Errorf("got %+v", got)
	}
}
