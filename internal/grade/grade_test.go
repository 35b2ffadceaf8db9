package grade

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

var languages = Languages{Runtimes: executor.BuiltinRuntimes()}

// link starts a content that stands for a symbolic link to the rest, and hardLink one that stands for a tar's hard link.
const link, hardLink = "-> ", "=> "

// folder writes files, whose names and contents alternate.
func folder(t testing.TB, files ...string) string {
	dir := t.TempDir()
	for ; len(files) > 0; files = files[2:] {
		name := filepath.Join(dir, files[0])
		testenv.Must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		if target, linked := strings.CutPrefix(files[1], link); linked {
			testenv.Must(t, os.Symlink(target, name))
		} else {
			testenv.Must(t, os.WriteFile(name, []byte(files[1]), 0o644))
		}
	}
	return dir
}

func zipped(t testing.TB, files ...string) string {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for ; len(files) > 0; files = files[2:] {
		header := &zip.FileHeader{Name: files[0], Method: zip.Deflate}
		content, linked := strings.CutPrefix(files[1], link)
		if linked {
			header.SetMode(fs.ModeSymlink)
		}
		w, err := archive.CreateHeader(header)
		testenv.Must(t, err)
		_, _ = w.Write([]byte(content))
	}
	testenv.Must(t, archive.Close())
	return out.String()
}

func saved(t *testing.T, name, content string) string {
	return filepath.Join(folder(t, name, content), name)
}

func open(t *testing.T, name string) *Problem {
	t.Helper()
	p, err := OpenProblem(name, languages, nil)
	testenv.Must(t, err)
	return p
}

func asJSON[T any](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func same(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestMessyTestDataReadsAsClean(t *testing.T) {
	messy := []string{
		"a é.IN", "\uFEFF1 2\r\n", "a é.OUT", "\xff\xfe3\x00\r\x00\n\x00", "b/1.in", link + "../a é.IN", "b/1.ans", "\x00\r\n",
		".DS_Store", "", "__MACOSX/._a.in", "", "-old.in", "",
	}
	enclosed := slices.Clone(messy)
	for i := 0; i < len(enclosed); i += 2 {
		enclosed[i] = "top/" + enclosed[i]
	}
	for _, name := range []string{folder(t, messy...), saved(t, "p.ZIP", zipped(t, append(enclosed, "__MACOSX/top/x", "")...))} {
		p := open(t, name)
		same(t, asJSON(p.Job.Tests), `[{"name":"a é","stdin":"1 2\n","expected":"3\n"},{"name":"b/1","stdin":"1 2\n","expected":"\u0000\r\n"}]`)
		if len(p.Notes) != 1 || !strings.Contains(p.Notes[0], "a é.OUT") {
			t.Errorf("notes: %q", p.Notes)
		}
	}
}

func TestPackages(t *testing.T) {
	data := []string{
		"data/sample/1.in", "", "data/sample/1.ans", "", "data/secret/a/1.in", "", "data/secret/a/1.ans", "", "data/secret/a/x/2.in", "", "data/secret/a/x/2.ans", "",
		"data/secret/a-b/1.in", "", "data/secret/a-b/1.ans", "1", "data/invalid_input/1.in", "",
	}
	scores := func(p *Problem) (text string) {
		for _, test := range p.Job.Tests {
			text += fmt.Sprintf("%s=%v%v%q ", test.Name, *test.Score, test.CheckerArgs, test.Expected)
		}
		return text
	}
	p := open(t, folder(t, append(data,
		"problem.yaml", "\uFEFFtype: scoring\r\nvalidator_flags: float_tolerance 1e-3\r\nlibraries: gmp\r\nlimits: {memory: 64, time_multiplier: 2.5}",
		"data/testdata.yaml", "grader_flags: ignore_sample", "data/secret/testdata.yaml", "on_reject: continue\ngrader_flags: sum\naccept_score: 7",
		"data/secret/a/testdata.yaml", "on_reject: break\ngrader_flags: min", "data/secret/a-b/testdata.yaml", "output_validator_flags: space_change_sensitive")...))
	same(t, scores(p), `sample/1=1[]"" secret/a/1=7[]"" secret/a/x/2=7[]"" secret/a-b/1=7[space_change_sensitive]"1\n" `)
	same(t, asJSON(p.Job.Groups), `{"data":{},"data/sample":{"rule":"all","score":0},"data/secret":{"rule":"sum"},"data/secret/a":{"rule":"min","stop_on_failure":true},`+
		`"data/secret/a-b":{"rule":"sum"},"data/secret/a/x":{"rule":"min","stop_on_failure":true}}`)
	same(t, fmt.Sprint(p.Job.Limits.Memory, *p.Job.Checker.FloatRelativeTolerance, p.TimeLimitFor(800*time.Millisecond), p.TimeLimitFor(801*time.Millisecond)), "64MiB 0.001 2s 3s")
	if !strings.Contains(p.Notes[0], "libraries is not supported") {
		t.Errorf("notes: %q", p.Notes)
	}

	p = open(t, folder(t, append(data,
		"problem.yaml", "problem_format_version: 2025-09\ntype: [scoring, interactive]\nlimits: {time_limit: 1.5}", "output_validator/v.cc", "",
		"data/secret/a/test_group.yaml", "max_score: 30\nscore_aggregation: sum\noutput_validator_args: [1]", "data/secret/a/1.yaml", "output_validator_args: [2]",
		"data/secret/a-b/test_group.yaml", "max_score: 70\nrequire_pass: [sample, secret/a]")...))
	same(t, scores(p), `sample/1=0[]"" secret/a/1=15[2]"" secret/a/x/2=15[1]"" secret/a-b/1=0[]"1" `)
	same(t, asJSON(p.Job.Groups), `{"data/sample":{"rule":"all","score":0},"data/secret":{},"data/secret/a":{},`+
		`"data/secret/a-b":{"rule":"all","score":70,"requires":["data/sample","data/secret/a"]}}`)
	same(t, fmt.Sprint(p.Job.Limits.CPU, asJSON(p.Job.Checker)), `1.5s{"program":{"runtime":"cpp","files":{"v.cc":""}},"interactive":true}`)
}

func TestWhatIsWrongWithAProblemIsNamed(t *testing.T) {
	for want, files := range map[string][]string{
		`"guessing" is not supported`:           {"problem.yaml", "type: guessing"},
		"cannot be interactive or multi-pass":   {"problem.yaml", "type: [multi-pass, submit-answer]"},
		`accepted: "OK" is not AC`:              {"submissions/accepted/a.py", "1", "submissions/submissions.yaml", "accepted: {permitted: [OK]}"},
		"permited: it is neither a requirement": {"submissions/accepted/a.py", "1", "submissions/submissions.yaml", "accepted: {permited: {}}"},
		"score must be a number":                {"submissions/submissions.yaml", "accepted: {score: [1, 2, 3]}"},
		"a constant needs a value":              {"problem.yaml", "constants: {n: {tex: x}}"},
		`"2031-01" is not supported`:            {"problem.yaml", "problem_format_version: 2031-01"},
		"problem.yaml: yaml: line 2":            {"problem.yaml", "a: b\n\tc"},
		"asks for a custom validator":           {"problem.yaml", "validation: custom"},
		`"loose" is not a flag`:                 {"problem.yaml", "validator_flags: loose"},
		"limits.memory":                         {"problem.yaml", "limits: {memory: -1}"},
		"more than one validator":               {"problem.yaml", "validation: custom", "output_validators/a.py", "", "output_validators/b.py", ""},
		"testdata.yaml: a custom grader":        {"data/testdata.yaml", "grading: custom"},
		"scoring is not supported":              {"data/testdata.yaml", "scoring: {}"},
		"static validator is not supported":     {"static_validator/a.py", ""},
		"2.in has no answer":                    {"data/secret/2.in", ""},
		"2.ans: path escapes":                   {"data/secret/2.in", "", "data/secret/2.ans", link + "../../../x"},
		"go round in a circle":                  {"data/secret/again", link + "."},
		"more: path escapes":                    {"data/secret/more", link + "../../.."},
		".timelimit":                            {".timelimit", "1,5"},
	} {
		if _, err := OpenProblem(folder(t, append(files, "data/secret/1.in", "", "data/secret/1.ans", "")...), languages, nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestArchivesAreBounded(t *testing.T) {
	for archive, want := range map[string]string{
		zipped(t, "../a", ""): "leads out", zipped(t, `a\..\..\b`, ""): "leads out", zipped(t, "/a", ""): "leads out",
		zipped(t, "a", strings.Repeat("0", 600), "b", strings.Repeat("0", 600)): "past the limit of 1KiB", "text": "not a zip or a tar archive",
	} {
		if _, err := unpack("x.zip", strings.NewReader(archive), int64(len(archive)), job.KiB, false); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// describe reads as "a.py: python main.py", with the job's other files or the reason that there is no job.
func describe(t *testing.T, a Assignment) (all []string) {
	for e, err := range a.entries {
		testenv.Must(t, err)
		text := strings.TrimSpace(fmt.Sprint(e.Job.Runtime, " ", e.Job.FileName, " ", strings.Join(slices.Sorted(maps.Keys(e.Job.Files)), " ")))
		if e.skipErr != nil {
			text = e.skipErr.Error()[max(len(e.skipErr.Error())-24, 0):]
		}
		all = append(all, filepath.Base(e.Name)+": "+text)
	}
	return all
}

func TestSubmissions(t *testing.T) {
	p := open(t, folder(t, "1.in", "", "1.ans", ""))
	collect := func(paths ...string) string {
		all, err := languages.Collect(paths, nil)
		testenv.Must(t, err)
		return strings.Join(describe(t, p.Assign(all)), "\n")
	}
	const cMain = "int main() {}"
	same(t, collect(saved(t, "export.zip", zipped(t,
		"x/A É.CPP", cMain, "x/b.py", " \n", "x/c.pdf", "x", "x/.DS_Store", "", "__MACOSX/x/._b.py", "",
		"x/d_file/upload.zip", zipped(t, "w/solve.py", "import util", "w/util.py", "x = 1"),
		"x/e/src/a/b/App.java", "package a.b; class App { void main() {} }", "x/e/src/a/b/Util.java", "class Util {}",
		"x/f/1.c", cMain, "x/f/2.c", cMain, "x/g.py", link+"../answers", "x/h.zip", zipped(t, "../a.py", ""), "x/i\x82.js", "1",
	))), `A É.CPP: cpp main.cpp
b.py: b.py is empty
c.pdf: ntime is known for c.pdf
d_file: python solve.py util.py
e: java App.java Util.java
f: m; name one of them main
g.py: ed only within a problem
h.zip:  leads out of its folder
ié.js: node main.js`)

	// One person's files are told from a class's.
	for want, files := range map[int][]string{
		1: {"a.c", `#include "b.h"` + "\n" + cMain, "b.c", "", "b.h", ""},
		2: {"a.c", cMain, "b.c", "/* a */" + cMain},
		3: {"a.py", "print(1)", "b.py", "print(2)", "c/main.py", "print(3)"},
		4: {"main.py", "a = b = sum", "a.py", "1", "b.py", "2", "sum.py", "3"},
	} {
		if got := collect(folder(t, files...)); strings.Count(got, ": ") != want {
			t.Errorf("%q gave %s", files, got)
		}
	}

	dir := folder(t, "a.sh", "\uFEFFecho 1\r\n", "b/x.sh", "echo 1\n", "c.sh", "echo 2\n")
	all, _ := languages.Collect([]string{dir}, nil)
	run, err := p.Assign(all).Prepare()
	testenv.Must(t, err)
	same(t, fmt.Sprint(filepath.Base(run.rows[0].IdenticalTo), " ", filepath.Base(run.rows[1].IdenticalTo), " ", run.rows[2].IdenticalTo), "b a.sh ")
}

func TestHarnessLiesOverTheSubmission(t *testing.T) {
	h, err := OpenHarness(folder(t, "test_a.py", "import stack"), languages, job.Job{Cmd: "pytest"}, Framework{})
	testenv.Must(t, err)
	all, _ := languages.Collect([]string{folder(t, "stack.py", "x", "queue.py", "y", "test_a.py", "mine"), saved(t, "b_123.py", "x")}, h.Job.Files)
	h.FileName = "stack.py"
	var got []map[string]string
	for e, err := range h.Assign(all).entries {
		testenv.Must(t, err)
		got = append(got, e.Job.Files)
	}
	same(t, fmt.Sprint(got), "[map[queue.py:y stack.py:x test_a.py:import stack] map[stack.py:x test_a.py:import stack]]")
}

func TestLabels(t *testing.T) {
	for text, want := range map[string]bool{
		"legacy accepted AC AC": true, "legacy accepted": false, "legacy wrong_answer AC WA RTE": true, "new wrong_answer AC WA RTE": false,
		"legacy time_limit_exceeded WA TLE": true, "new time_limit_exceeded WA TLE": false, "new run_time_error AC MLE": true, "new rejected AC": false,
	} {
		words := strings.Fields(text)
		var g job.Grade
		for _, verdict := range words[2:] {
			g.Tests = append(g.Tests, job.TestResult{Verdict: job.Verdict(verdict)})
		}
		s := Submission{expectation: expectation{label: words[1], legacy: words[0] == "legacy"}}
		testenv.Must(t, (&Problem{legacy: s.expectation.legacy}).applyRequirements(&s, nil, nil))
		if *s.expectation.met(g) != want {
			t.Errorf("%s: want %v", text, want)
		}
	}
}

func TestNamesStayTextInASpreadsheet(t *testing.T) {
	for name, want := range map[string]string{
		"=1+1": "'=1+1", "007": "'007", "1e5": "'1e5", "3-4": "'3-4", "MAR1": "'MAR1", "true": "'true", "a,é\n": `"a,é\n"`, "may": "may", "7.py": "7.py",
	} {
		var out strings.Builder
		sheet := NewSheet(&out)
		sheet.Add(Row{Submission: name, Skipped: "why"})
		testenv.Must(t, sheet.Flush())
		same(t, strings.Split(out.String(), "\r\n")[1], want+",skipped,,,,,,,why,,,,,false,false,,,,,")
	}
}
