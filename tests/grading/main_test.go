// Package grading tests graded jobs and `enqueue grade` on a real fleet.
package grading_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/internal/grade"
	"github.com/sandtrail/sandtrail/job"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// roomy is a CPU limit that no program here reaches unless it means to.
var roomy = job.Limits{CPU: job.Duration(20 * time.Second)}

// working returns a fleet with one worker.
func working(t *testing.T) *testenv.Fleet {
	t.Parallel()
	f := testenv.NewFleet(t)
	f.Worker("run", "--slots", "2")
	return f
}

// cases makes tests of inputs and answers, which alternate.
func cases(data ...string) (tests []job.Test) {
	for ; len(data) > 0; data = data[2:] {
		tests = append(tests, job.Test{Stdin: data[0], Expected: data[1]})
	}
	return tests
}

// summary reads as "failed WA 1: AC WA".
func summary(r job.Result) string {
	text := fmt.Sprint(r.Status, " ", r.Verdict)
	if r.Score != nil {
		text += fmt.Sprint(" ", *r.Score, ":")
	}
	for _, test := range r.Tests {
		text += " " + string(test.Verdict)
	}
	return text
}

// expect checks a result's summary, and that each text is in a message of its.
func expect(t *testing.T, r job.Result, want string, said ...string) {
	t.Helper()
	messages := r.Message
	for _, test := range r.Tests {
		messages += "\n" + test.Message
	}
	if got := summary(r); got != want {
		t.Errorf("got %q, want %q\n%s\n%s%s", got, want, messages, r.CompileOutput, r.Stderr)
	}
	contains(t, messages, said...)
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func example(name string) string { return filepath.Join(testenv.Root(), "examples", "grading", name) }

// folder writes files, whose names and contents alternate.
func folder(t *testing.T, files ...string) string {
	dir := t.TempDir()
	for ; len(files) > 0; files = files[2:] {
		name := filepath.Join(dir, files[0])
		testenv.Must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		testenv.Must(t, os.WriteFile(name, []byte(files[1]), 0o644))
	}
	return dir
}

// gradebook runs `enqueue grade --json`, and checks its exit code and its rows, which read as "a.py AC 2".
func gradebook(t *testing.T, shell testenv.Shell, code int, want string, args ...string) (rows []grade.Row, stderr string) {
	t.Helper()
	out := shell.Run("enqueue", append([]string{"grade", "--json"}, args...)...)
	var got []string
	for line := range strings.Lines(out.Stdout) {
		var row grade.Row
		testenv.Must(t, json.Unmarshal([]byte(line), &row))
		text := strings.TrimSpace(filepath.Base(row.Submission) + " " + string(row.Verdict))
		if row.Score != nil {
			text += fmt.Sprint(" ", *row.Score)
		}
		rows, got = append(rows, row), append(got, text)
	}
	if strings.Join(got, ", ") != want || out.Code != code {
		t.Fatalf("got exit %d and %q, want %d and %q\n%s%s", out.Code, strings.Join(got, ", "), code, want, out.Stdout, out.Stderr)
	}
	return rows, out.Stderr
}
