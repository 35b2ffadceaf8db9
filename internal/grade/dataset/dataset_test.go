package dataset

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sandtrail/sandtrail/internal/dev/seeded"
)

func TestMain(m *testing.M) { os.Exit(seeded.Run(m)) }

const humanEval = `{"task_id": 7, "prompt": "import re\n@cache\ndef f(x):\n", "test": "t", "entry_point": "f"}`

func saved(t *testing.T, name, content string) string {
	name = filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.String()
}

func open(t *testing.T, problems string) *Set {
	t.Helper()
	set, err := Open(saved(t, "p", problems), map[string]bool{"7": true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(set.Close)
	return set
}

// programs lists each sample's place with its source, or with the end of the reason that it has none.
func programs(t *testing.T, set *Set, samples string) (all []string) {
	t.Helper()
	for sample, err := range Samples([]string{saved(t, "s", samples)}) {
		if err != nil {
			t.Fatal(err)
		}
		p, err := set.Program(sample)
		if err != nil {
			p.source = err.Error()[max(len(err.Error())-20, 0):]
		} else if p.Empty {
			p.source = "empty"
		}
		all = append(all, filepath.Base(sample.Name)+" "+p.source)
	}
	return all
}

func TestFilesInEveryForm(t *testing.T) {
	for _, problems := range []string{humanEval, gzipped("\uFEFF\r\n" + humanEval + "\r\n\r\n"), "\n [\n" + humanEval + "\n]\n"} {
		got := programs(t, open(t, problems), gzipped("\uFEFF"+`[{"question_id": "7", "code_list": ["a", null]}, {"problem_id": 7.0, "code": "b"}]`))
		if want := []string{"s[0][0] a", "s[0][1] empty", "s[1] b"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestShapesOfSamples(t *testing.T) {
	set := open(t, humanEval)
	for fields, want := range map[string]string{
		`"completion": "  pass"`:                        "import re\n@cache\ndef f(x):\n  pass",
		`"completion": "a", "solution": "b"`:            "b",
		`"completion": null`:                            "empty",
		`"completion": NaN`:                             "empty",
		`"code_list": []`:                               "empty",
		"\"solution\": \"```python\\n```\"":             "empty",
		"\"completion\": \"```\\ndef f(y): 1\\n```\"":   "import re\ndef f(y): 1\n",
		"\"completion\": \"```py\\n  return 1\\n```\"":  "import re\n@cache\ndef f(x):\n  return 1\n",
		"\"completion\": \"  return 1\\n```\\nThere.\"": "import re\n@cache\ndef f(x):\n  return 1\n",
		`"answer": "a"`:                                 "n, code or code_list",
		`"solution": ["a"]`:                             "ples go in code_list",
		`"task_id": 8, "code": ""`:                      `p has no task_id "8"`,
	} {
		if got := programs(t, set, `{"task_id": 7, `+fields+"}"); !slices.Equal(got, []string{"s:1 " + want}) {
			t.Errorf("%s: got %q, want %q", fields, got, want)
		}
	}
	if got := programs(t, set, `{"task_id": 7, "code": "a"}`+"\n\n{"); !slices.Equal(got, []string{"s:1 a", "s:3 ed end of JSON input"}) {
		t.Errorf("a file that was cut short gave %q", got)
	}
}

func TestBadProblemsAreNamed(t *testing.T) {
	const evalPlus = `{"task_id": 1, "prompt": "", "entry_point": "f", "canonical_solution": "", `
	packed := gzipped(humanEval)
	for want, problems := range map[string]string{
		"p: unexpected EOF":                            packed[:len(packed)-4],
		`p:2: the task_id "7" is given twice`:          humanEval + "\n" + humanEval,
		"p[1]: a problem needs task_id":                "[" + humanEval + ", {}]",
		"p: the array is not closed":                   "[" + humanEval,
		"p: there is more after the array":             "[]\n[]",
		"p:1: a problem needs test and entry_point":    `{"task_id": 1}`,
		"p:1: test_list cannot be a JSON string":       `{"task_id": 1, "test_list": "assert 1"}`,
		"p:1: plus_input must be a list":               evalPlus + `"base_input": [[1]], "plus_input": [1]}`,
		"p:1: in input_output: unexpected end":         `{"id": 1, "input_output": "{"}`,
		"public_test_cases[0]: it is functional, so m": `{"question_id": 1, "public_test_cases": [{"input": "", "output": "", "testtype": "functional"}]}`,
		"holds no problems":                            "\n",
	} {
		if _, err := Open(saved(t, "p", problems), nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTestsThatAreNotRunAreCounted(t *testing.T) {
	set := open(t, `{"task_id": 1, "test_list": ["assert f()"], "challenge_test_list": [], "test": "assert g()"}
{"task_id": 2, "test_list": []}
{"problem_id": 3, "input_output": {"inputs": ["1"], "outputs": []}}
{"question_id": 4, "public_test_cases": "[]", "private_test_cases": "[]"}`)
	want := []string{
		"3 of the 4 problems have no tests that can be run, so their samples are skipped",
		`1 of the 4 problems have tests in the field "test", which are not run`,
	}
	if got := set.Notes(); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestOnlyCodeThatNeedsNumpyGetsTheDataRuntime(t *testing.T) {
	set := open(t, `{"problem_id": 7, "input_output": {"inputs": ["1"], "outputs": ["1"]}}`)
	for code, want := range map[string]string{
		"import os, numpy as n": "data", "  from scipy.stats import norm": "data", "print(np.pi)": "data", "# no numpy\ninp.x": "warm",
	} {
		p, _ := set.Program(Sample{Task: "7", text: code})
		if j, err := p.Job(Options{Runtime: "warm", DataRuntime: "data"}); err != nil || j.Runtime != want {
			t.Errorf("%q: got %q, %v", code, j.Runtime, err)
		}
	}
}

func TestValuesReachPythonUnchanged(t *testing.T) {
	words := rapid.SampledFrom([]string{"NaN", "-Infinity", `"NaN"`, `"\"Infinity\\"`, `"0e-0999"`, strings.Repeat("9", 400), "1.0", "null"})
	rapid.Check(t, func(t *rapid.T) {
		items := rapid.SliceOf(words).Draw(t, "items")
		var value json.RawMessage
		err := unmarshal([]byte("["+strings.Join(items, ",")+"]"), &value)
		want := strings.ReplaceAll("["+strings.Join(items, ",")+"]", "-Infinity", "-1e999")
		if got := string(pythonValue(value)); err != nil || got != want {
			t.Fatalf("got %s, %v", got, err)
		}
	})
}
