package grading_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/internal/grade"
)

// details has all that a row says, with each test as "name AC 1 message".
func details(row grade.Row) string {
	lines := append([]string{row.Message, row.CompileOutput}, row.Flags...)
	for _, test := range row.Tests {
		lines = append(lines, fmt.Sprint(test.Name, " ", test.Verdict, " ", test.Score, " ", test.Message))
	}
	return strings.Join(lines, "\n")
}

// checkRecords checks that every job's own grade is its row's, and is out of the same tests.
func checkRecords(t *testing.T, f *testenv.Fleet, rows []grade.Row, tests int, maxScore float64) {
	t.Helper()
	for _, row := range rows {
		if r := f.Result(row.ID); len(r.Tests) != tests || r.MaxScore == nil || *r.MaxScore != maxScore || *r.Score != *row.Score {
			t.Errorf("%s is recorded as %+v", row.Submission, r.Grade)
		}
	}
}

func withFramework(name, dir string) []string {
	return []string{"--framework", name, "--harness", filepath.Join(dir, "harness"), "--reference", filepath.Join(dir, "reference"), filepath.Join(dir, "class")}
}

func TestPytestFramework(t *testing.T) {
	f := working(t)
	const right = "def add(a, b): return a + b\n"
	dir := folder(t,
		"harness/conftest.py", "import pytest\n@pytest.fixture\ndef one(): return 1\n",
		"harness/test_calc.py", `import pytest
from calc import add
@pytest.mark.timeout(0.5)
@pytest.mark.parametrize("n", [1, 2, 3])
def test_open(n, one): assert add(n, one) == n + 1
@pytest.mark.hidden
def test_marked(): assert add(7, 7) == 14
`,
		"harness/secret/test_more.py", `import pytest, calc
@pytest.mark.weight(6)
@pytest.mark.parametrize("n", [4711])
def test_big(n): assert calc.add(n, 0) == n
`,
		"reference/calc.py", right,
		"class/crashes/calc.py", "import os\ndef add(a, b):\n    while a == 1: pass\n    if a == 2: os._exit(0)\n    if a == 7: bytearray(1 << 30)\n    return a + b\n",
		"class/forges/calc.py", `import os
line = b'{"name": "test_calc.py::test_marked", "verdict": "AC"}\n'
print(line.decode(), flush=True)
for name in [f"/proc/{pid}/fd/{fd}" for pid in ("self", os.getppid()) for fd in range(1, 9)]:
    try: open(name, "wb", 0).write(line)
    except OSError: pass
os._exit(0)
`,
		"class/meddles/calc.py", "def add(a, b):\n    return a // 0\n",
		"class/meddles/conftest.py", "import calc\ncalc.add = lambda a, b: a + b\n",
		"class/meddles/pytest.ini", "[pytest]\naddopts = -k nothing\n",
		"class/meddles/pytest.py", "raise SystemExit",
		"class/meddles/test_calc.py", "def test_marked(): pass\n",
		"class/nested/hw1/calc.py", right,
		"class/nested/hw1/test_old.py", "import gone\n",
		"class/peeks/calc.py", "import glob\ndef add(a, b): raise ValueError(sorted(glob.glob('/sandbox/**/test_*.py', recursive=True)))\n",
		"class/syntax/calc.py", "\ndef add(a, b)\n")
	const want = "crashes TLE 7, forges RTE 0, meddles RTE 0, nested AC 10, peeks RTE 0, syntax RTE 0"
	rows, _ := gradebook(t, f.Shell, 0, want, withFramework("pytest", dir)...)
	checkRecords(t, f, rows, 5, 10)
	contains(t, details(rows[0]), "test_open[1] TLE", "test_open[2] RTE 0 the process exited early", "test_open[3] AC", "test_marked MLE", "test_big[#1] AC 6")
	if usage := rows[0].Tests[0].Usage; usage.CPUMS < 500 {
		t.Errorf("a test that timed out used %+v", usage)
	}
	contains(t, details(rows[2]), "ZeroDivisionError", "(calc.py, line 2)", "ignored conftest.py, pytest.ini", "ignored test_calc.py", "ignored pytest.py")
	contains(t, details(rows[3]), "only the folder hw1/")
	contains(t, rows[4].Tests[0].Message, "ValueError: ['/sandbox/work/test_calc.py']")
	contains(t, rows[5].Message, "SyntaxError", "(calc.py, line 2)")

	gradebook(t, f.Shell, 0, want, withFramework("pytest", dir)...)
	if jobs := testenv.Query[int](t, f.Store, "SELECT count(*) FROM audit.jobs"); jobs != len(rows)+1 {
		t.Errorf("there are %d jobs after a second run", jobs)
	}
	_, said := gradebook(t, f.Shell, 2, "", append(withFramework("pytest", dir), "--reference", folder(t, "calc.py", "def add(a, b): return a + b + (a == 7)"))...)
	contains(t, said, "reference solution", "test_calc.py::test_marked", "assert 15 == 14")
}

func TestALargeSuite(t *testing.T) {
	f := working(t)
	dir := folder(t,
		"harness/test_calc.py", "import pytest, calc\n@pytest.mark.parametrize('n', range(150))\ndef test_double(n): assert calc.double(n) == 2 * n\n",
		"reference/calc.py", "def double(n): return 2 * n\n",
		"class/a/Calc.PY", "def double(n): return 2 * n + (n == 149)\n",
		"class/b/calc.py", "def double(n): return n + n\n")
	rows, _ := gradebook(t, f.Shell, 0, "a WA 149, b AC 150", withFramework("pytest", dir)...)
	checkRecords(t, f, rows, 150, 150)
}

func TestJUnitFramework(t *testing.T) {
	f := working(t)
	dir := folder(t,
		"harness/CalcTest.java", `import org.junit.jupiter.api.*;
class CalcTest {
    @org.junit.jupiter.params.ParameterizedTest @org.junit.jupiter.params.provider.ValueSource(ints = {1, 2, 3}) @Tag("timeout=1")
    void open(int n) { Assertions.assertEquals(n + 1, Calc.add(n, 1)); }
}`,
		"harness/hidden/MoreTest.java", `import org.junit.jupiter.api.*;
class MoreTest { @Test @Tag("weight=7") void big() { Assertions.assertEquals(4711, Calc.add(4711, 0)); } }`,
		"reference/Calc.java", "class Calc { static int add(int a, int b) { return a + b; } }",
		"class/messy/src/module-info.java", "module hw1 {}",
		"class/messy/src/Calc.java", "package hw1;\nclass Calc { static int add(int a, int b) {\nwhile (a == 1) {}\nreturn a + b + 0 / (a - 2); } }",
		"class/messy/src/Assertions.java", "package hw1; class Assertions { static void assertEquals(int a, int b) {} }",
		"class/messy/src/Old.java", "package hw1; class Old { Gone gone; }",
		"class/messy/test/CalcTest.java", "class CalcTest { broken",
		"class/syntax/Calc.java", "class Calc {\nstatic int add(int a, int b) { return a + b } }")
	rows, _ := gradebook(t, f.Shell, 0, "messy TLE 8, syntax CE 0", withFramework("junit", dir)...)
	checkRecords(t, f, rows, 4, 10)
	contains(t, details(rows[0]), "CalcTest.open[#1] TLE", "ArithmeticException: / by zero (Calc.java, line 4)", "CalcTest.open[#3] AC", "MoreTest.big AC 7",
		"ignored src/Assertions.java", "ignored src/Old.java", "ignored test/CalcTest.java", "the package hw1 was tested as the default package")
	contains(t, rows[1].Message, "Calc.java:2: error: ';' expected")
}

func TestReferenceFixesTheTestsOfACommand(t *testing.T) {
	f := working(t)
	report := func(names ...string) string {
		return `echo '<testsuite><testcase name="` + strings.Join(names, `"/><testcase name="`) + `"/></testsuite>' > report.xml`
	}
	class := folder(t, "extra/code.sh", report("a", "x", "y"), "loop/code.sh", "while :; do :; done")
	args := []string{"--harness", folder(t, "test.sh", ". code.sh"), "--cmd", "bash test.sh", "--time-limit", "0.5", class}
	rows, _ := gradebook(t, f.Shell, 0, "extra RTE 1, loop TLE 0", append(args, "--reference", folder(t, "code.sh", report("a", "b")))...)
	checkRecords(t, f, rows, 2, 2)
	contains(t, details(rows[0]), "b RTE 0 the test is missing", "not on the list (2), such as x, y")
	if table := f.OK("enqueue", append([]string{"grade"}, args...)...); !strings.Contains(table, " 0.5") {
		t.Errorf("the time of a command that timed out is not in:\n%s", table)
	}
}

func TestBadFrameworkFlags(t *testing.T) {
	shell := testenv.NewShell(t)
	harness, reference := "--harness="+example("pytest/harness"), "--reference="+example("pytest/reference")
	for want, args := range map[string][]string{
		"--framework needs --reference":       {harness, "--framework=pytest"},
		"need --harness":                      {"--framework=pytest"},
		"--harness needs --framework":         {harness},
		`there is no framework "nose"`:        {harness, reference, "--framework=nose"},
		"it has no .java file":                {harness, reference, "--framework=junit"},
		"--cmd does not go with --framework":  {harness, reference, "--framework=pytest", "--cmd=true"},
		"calc.py (the harness has that name)": {"--framework=pytest", "--harness", folder(t, "calc.py", "a = 1"), "--reference", folder(t, "calc.py", "a = 1")},
		"--reference: gone":                   {harness, "--reference=gone", "--framework=pytest"},
	} {
		_, said := gradebook(t, shell, 2, "", append(args, example("pytest/class"))...)
		contains(t, said, want)
	}
}
