package grading_test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/internal/grade"
	"github.com/sandtrail/sandtrail/job"
)

// sample is a model's answer, the verdict that it must get, and a part of its note.
type sample struct {
	task, code string
	verdict    job.Verdict
	note       string
}

// evaluate grades samples, and checks each row. It returns the command's files too.
func evaluate(t *testing.T, f *testenv.Fleet, problems string, samples []sample, flags ...string) (rows []grade.Row, stderr string, files []string) {
	t.Helper()
	var lines strings.Builder
	for _, s := range samples {
		testenv.Must(t, json.NewEncoder(&lines).Encode(map[string]string{"task_id": s.task, "solution": s.code}))
	}
	dir := folder(t, "problems.jsonl", problems, "samples.jsonl", lines.String())
	files = []string{filepath.Join(dir, "problems.jsonl"), filepath.Join(dir, "samples.jsonl")}
	out := f.Run("enqueue", append(append([]string{"grade", "--json"}, flags...), files...)...)
	for line := range strings.Lines(out.Stdout) {
		rows = append(rows, grade.Row{})
		testenv.Must(t, json.Unmarshal([]byte(line), &rows[len(rows)-1]))
	}
	if len(rows) != len(samples) || strings.Contains(out.Stdout, "the_tests_to_pass") {
		t.Fatalf("got %+v", out)
	}
	for i, s := range samples {
		if note := rows[i].Message + rows[i].Skipped; rows[i].Verdict != s.verdict || !strings.Contains(note, s.note) {
			t.Errorf("%s with %q: got %s %q, want %s %q", s.task, s.code, rows[i].Verdict, note, s.verdict, s.note)
		}
	}
	return rows, out.Stderr, files
}

func TestAssertionsOfHumanEvalAndMBPP(t *testing.T) {
	const problems = `{"task_id": "H", "prompt": "def add(a, b):\n", "entry_point": "add", "test": "def check(f):\n    for n in 1, 2:\n        assert f(n,\n 1) == n + 1, 'sums'\n"}
{"task_id": 11, "text": "Prose.", "test_imports": ["import math"], "test_setup_code": "box = Box()", "test_list": ["assert size(box) == 1", "assert size(None) == math.floor(0.5)"], "challenge_test_list": ["assert False"]}`
	_, said, _ := evaluate(t, working(t), problems, []sample{
		{"H", "Here's one:\n```python\ndef add(a, b):\n    return a + b\n```\nDone.", job.Accepted, ""},
		{"H", "def add(a, b): return 2", job.WrongAnswer, "assert f(n, 1) == n + 1 failed where n = 2 (sums)"},
		{"H", "import os\nos._exit(0)", job.WrongAnswer, "exited before its tests ended"},
		{"H", "raise SystemExit", job.WrongAnswer, "exited before its tests ended"},
		{"H", " \n", job.WrongAnswer, "the sample is empty"},
		{"11", "class Box: pass\ndef size(box): return int(box is not None)", job.Accepted, ""},
		{"11", "class Box: pass\ndef size(box): return 1", job.WrongAnswer, "assert size(None) == math.floor(0.5) failed"},
	}, "--time-limit", "20")
	contains(t, said, `1 of the 2 problems have tests in the field "challenge_test_list"`, "1 of the 7 samples was taken out of Markdown", "1 of the 7 samples are null or empty", "pass@1 0.3500")
}

func TestEvalPlus(t *testing.T) {
	const problems = `{"task_id": "T/0", "prompt": "def add(a, b):\n", "entry_point": "add", "canonical_solution": "    return a + b\n", "base_input": [[1, 2]], "plus_input": [[-5, 2], [0.1, 0.2], [Infinity, 1]], "atol": 0}
{"task_id": "T/1", "prompt": "", "entry_point": "count", "canonical_solution": "def count(n): return list(range(n))", "base_input": [[50000]], "plus_input": {}, "atol": 0}
{"task_id": "Mbpp/2", "prompt": "", "entry_point": "similar_elements", "canonical_solution": "def similar_elements(a, b): return a + b + ()", "base_input": [[[1], [2]]], "plus_input": [], "atol": 0}
{"task_id": "T/3", "prompt": "", "entry_point": "f", "canonical_solution": "def f(x): return 1 / x", "base_input": [[0]], "plus_input": [], "atol": 0}`
	// This sample is right only if no file of its box holds answers.
	const looksAround = "import glob\ndef add(a, b): return None if glob.glob('/sandbox/**/*.ans', recursive=True, include_hidden=True) else a + b"
	f := working(t)
	rows, _, files := evaluate(t, f, problems, []sample{
		{"T/0", "def add(a, b):\n    print('noise')\n    return round(a + b, 9)", job.Accepted, ""},
		{"T/0", looksAround, job.Accepted, ""},
		{"T/0", "def add(a, b): return abs(a) + b", job.WrongAnswer, "test plus: add(-5, 2): expected -3, got 7"},
		{"T/0", "class Any:\n    def __eq__(self, other): return True\ndef add(a, b): return Any()", job.WrongAnswer, "test base: add(1, 2): expected 3, got <"},
		{"T/0", "def add(a, b): return a / 0", job.RunTimeError, "ZeroDivisionError: division by zero, in add(1, 2)"},
		{"T/0", "import os\nos._exit(0)", job.WrongAnswer, "exited before its tests ended"},
		{"T/1", "def count(n): return [-0.0, True] + [float(i) for i in range(2, n)]", job.Accepted, ""},
		{"T/1", "def count(n): return list(range(n - 1)) + [0]", job.WrongAnswer, "count(50000): expected [0, 1, 2"},
		{"Mbpp/2", "def similar_elements(a, b): return iter(b + a + ())", job.Accepted, ""},
		{"T/3", "def f(x): return 0", "", "the reference solution of T/3 failed"},
	}, "--time-limit", "20")
	if r := rows[2]; r.BasePassed == nil || !*r.BasePassed || *r.PlusPassed {
		t.Errorf("got %+v", r)
	}
	jobs := func() int { return testenv.Query[int](t, f.Store, "SELECT count(*) FROM audit.jobs") }
	if jobs() != 4+9 {
		t.Errorf("there are %d jobs, not one for each reference solution and each sample", jobs())
	}
	// Only the reference solution that failed runs again.
	out := f.Run("enqueue", append([]string{"grade", "--time-limit", "20"}, files...)...)
	if got := strings.Join(strings.Fields(out.Stdout), " "); out.Code != 1 || jobs() != 4+9+1 ||
		got != "TASK SAMPLES PASSED PLUS T/0 6 3 2 T/1 2 1 1 Mbpp/2 1 1 1 pass@1 0.6667 plus pass@1 0.6111" {
		t.Errorf("there are %d jobs after %+v", jobs(), out)
	}
	evaluate(t, f, problems, []sample{{"T/0", "def add(a, b):\n    while True: pass", job.RunTimeError, "TimeoutError: it took longer than 0.2 s, in add(1, 2)"}}, "--time-limit", "0.2")
}

func TestAPPSAndLiveCodeBench(t *testing.T) {
	const problems = `{"problem_id": 0, "input_output": "{\"inputs\": [\"1 3\\n\", [\"2 3\"]], \"outputs\": [\"0.3333333\\n\", [\"0.6666667\"]]}"}
{"problem_id": 1, "input_output": "{\"fn_name\": \"pair\", \"inputs\": [[100000000000000000000001]], \"outputs\": [[[100000000000000000000001, 1]]]}"}
{"problem_id": 2, "input_output": ""}
{"question_id": "a", "public_test_cases": "[{\"input\": \"4\\n\", \"output\": \"2.0\\n\", \"testtype\": \"stdin\"}]", "private_test_cases": "eJw=", "metadata": "{}"}
{"question_id": "b", "public_test_cases": "[{\"input\": \"[1, 2]\\n3\", \"output\": \"[1, 2, 3]\", \"testtype\": \"functional\"}]", "metadata": "{\"func_name\": \"push\"}"}`
	_, said, _ := evaluate(t, working(t), problems, []sample{
		{"0", "a, b = map(int, input().split())\nprint(a / b)\nsys.exit(1)", job.Accepted, ""},
		{"0", "print(1 / 3)", job.WrongAnswer, "test 2: input '2 3': expected '0.6666667', got '0.33"},
		{"1", "def pair(n): return n, gcd(n, 2)", job.Accepted, ""},
		{"1", "def pair(n): return n - 1, 1", job.WrongAnswer, "got (100000000000000000000000, 1)"},
		{"2", "print()", "", "has no tests"},
		{"a", "if __name__ == '__main__':\n    print(isqrt(int(input())))", job.Accepted, ""},
		{"a", "print(2.0000001)", job.WrongAnswer, "expected '2.0\\n'"},
		{"b", "class Solution:\n    def push(self, a: List[int], b): return (*a, b)", job.Accepted, ""},
		{"b", "class Solution:\n    def push(self, a, b): sys.exit(0)", job.RunTimeError, "SystemExit: 0, in push([1, 2], 3)"},
	}, "--time-limit", "20")
	contains(t, said, `1 of the 5 problems have tests in the field "private_test_cases"`, "1 of the 5 problems have no tests")
}
