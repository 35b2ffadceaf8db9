package grading_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

func TestLayoutsAndPrompts(t *testing.T) {
	f := working(t)
	const cMain = "#include <stdio.h>\n#include %s\nint main(void) { int a; printf(\"Enter a: \"); scanf(\"%%d\", &a); printf(\"%%d\", twice(a)); }"
	const twice = "int twice(int a) { return 2 * a; }"
	including := func(name string) string { return strings.ReplaceAll(strings.Replace(cMain, "%s", name, 1), "%%", "%") }
	tests := folder(t, "input1.txt", "4\n", "output1.txt", "8\n")
	class := folder(t,
		"c/hw/src/main.c", including("<calc/twice.h>"), "c/hw/lib/twice.c", twice, "c/hw/include/calc/twice.h", "int twice(int);", "c/hw/src/test_twice.c", "int main() {}",
		"c/hw/Makefile", "calc: src/main.c\n\tcc -Iinclude -o calc src/main.c lib/twice.c", "c/hw/calc", "\x7fELF stale",
		"included/main.c", including(`"twice.c"`), "included/twice.c", twice,
		"java/src/module-info.java", "module m {}", "java/src/Helpers.java", "package a.b; class Twice { static int of(int a) { return 2 * a; } }",
		"java/src/App.java", `package a.b; class App { public static void main(String[] x) {
			System.out.println("Enter a number:"); System.out.print(Twice.of(new java.util.Scanner(System.in).nextInt())); } }`,
		"java/test/AppTest.java", "import org.absent.*;",
		"notebook.ipynb", `{"cells": [{"cell_type": "code", "source": ["if 1:\n", "  !pip install x\n", "print(2 * int(input('a: ')))"]}]}`)
	rows, _ := gradebook(t, f.Shell, 0, "c AC 1, included AC 1, java AC 1, notebook.ipynb AC 1", tests, class, "--ignore-prompts", "--time-limit", "20")
	contains(t, rows[0].Entry+strings.Join(rows[0].Flags, "\n"), "hw/src/main.c", "hw/Makefile was not used", "test_twice.c was not compiled")

	rows, _ = gradebook(t, f.Shell, 0, "c AC 1, included CE 0", tests, filepath.Join(class, "c"), filepath.Join(class, "included"),
		"--ignore-prompts", "--time-limit", "20", "--build", "make", "--run", "./calc")
	contains(t, strings.Join(rows[0].Flags, "\n"), "hw/Makefile was used")

	two := folder(t, "s/one.py", "print(1)", "s/two.py", "print(8)")
	gradebook(t, f.Shell, 0, "s AC 1", tests, two, "--main", "two.py", "--time-limit", "20")
	_, said := gradebook(t, f.Shell, 0, "s WA 0", tests, two, "--main", "two.py", "--main-for", "s=one.py", "--time-limit", "20")
	contains(t, said, "failed after something was guessed or ignored")
	gradebook(t, f.Shell, 0, "s WA 0", tests, two, "--run", "python3 one.py", "--time-limit", "20")
}

func TestFeedbackLeaksNoHiddenTest(t *testing.T) {
	f := working(t)
	tests := folder(t, "hidden/1.in", "73519\n", "hidden/1.out", "73520\n", "open/1.in", "111\n", "open/1.out", "333\n")
	class := folder(t, "leak.sh", `read n; echo -e "$n\e[2J"; echo "oops $n" >&2; exit $((n % 100))`, "empty.py", "")
	dir := filepath.Join(t.TempDir(), "feedback")
	gradebook(t, f.Shell, 0, "empty.py, leak.sh RTE 0", tests, class, "--feedback", dir, "--time-limit", "20")
	text := readText(t, filepath.Join(dir, "leak.sh.txt"))
	contains(t, text, "Score: 0 of 2", "Test hidden/1: crashed, score 0\n\n", "Input:\n    111\n", "Expected output:\n    333\n", "Your output:\n    111\\x1b[2J\n", "oops 111")
	if strings.Contains(text, "735") || strings.Contains(text, "19") {
		t.Errorf("it tells of the hidden test:\n%s", text)
	}
	contains(t, readText(t, filepath.Join(dir, "empty.py.txt")), "could not be graded: empty.py is empty")

	got := f.Do(job.Job{Cmd: `read n; echo canary$n; echo canary$n >&2; exit $n`, Limits: roomy, Tests: []job.Test{{Stdin: "97\n", Hidden: true}, {Stdin: "1\n"}}})
	encoded, err := json.Marshal(got.Outcome)
	if all := string(encoded) + got.Stdout + got.Stderr; err != nil || strings.Contains(all, "canary97") || strings.Contains(all, "code 97") || got.ExitCode != nil ||
		got.Tests[0].Usage != nil || got.Tests[1].Stdout != "canary1\n" {
		t.Errorf("got %s", all)
	}
}

func TestCopies(t *testing.T) {
	f := working(t)
	const starter = `import sys
def read_all(stream):
    rows = []
    for line in stream:
        if line.strip() and not line.startswith("#"):
            rows.append([int(word) for word in line.split() if word != "-"])
    return sorted(rows, key=len, reverse=True)
`
	const own = `
def total(numbers):
    result = 0
    while numbers and len(numbers) < 1000:
        result += numbers.pop() * (1 if result >= 0 else -1)
    return result if result < 10 ** 9 else None
print(max([total(row) for row in read_all(sys.stdin)] + [0]))  # </pre><script>
`
	renamed := strings.NewReplacer("total", "add_up", "numbers", "xs", "result", "acc", "\n    while", "\n\n    # mine\n    while").Replace(own)
	class := folder(t, "a.py", starter+own, "b.py", starter+renamed, "c.py", starter+"print(0)", "d.py", starter+"print(len(sys.argv) - 1)")
	dir := t.TempDir()
	rows, _ := gradebook(t, f.Shell, 0, "a.py AC 1, b.py AC 1, c.py AC 1, d.py AC 1", folder(t, "1.in", "", "1.out", "0"), class,
		"--time-limit", "20", "--similarity", dir, "--starter", folder(t, "starter.py", starter))
	if len(rows[0].Similar) != 1 || rows[0].Similar[0] != rows[1].Submission || rows[2].Similar != nil || rows[3].Similar != nil {
		t.Errorf("got %+v", rows)
	}
	contains(t, readText(t, filepath.Join(dir, "index.html")), "<mark>", "add_up", "&lt;/pre&gt;&lt;script&gt;")
	contains(t, readText(t, filepath.Join(dir, "pairs.csv")), "a.py,", "b.py,")

	compared := testenv.Query[string](t, f.Store, "SELECT job_id::text FROM audit.jobs WHERE labels ? 'similarity'")
	out := f.Run("audit", "erase", "--label", "submission="+rows[0].Submission, "--dry-run")
	contains(t, fmt.Sprint("exit ", out.Code, " ", out.Stdout), "exit 1 ", "stays: job "+compared+" compared the submissions")
}
