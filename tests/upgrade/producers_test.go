//go:build upgrade

package upgrade_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

// producer is one way of submitting jobs.
type producer struct {
	shell testenv.Shell
	// run tries a job of each kind, and labels each with run=name.
	run func(s testenv.Shell, name string)
}

// buildProducer compiles testdata/producer with today's source, and returns its folder.
func buildProducer(t *testing.T) string {
	dir := t.TempDir()
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-o", filepath.Join(dir, "producer"), "./testdata/producer").CombinedOutput(); err != nil {
		t.Fatalf("a program written against the release no longer compiles: %v\n%s", err, output)
	}
	return dir
}

// useGoClient runs testdata/producer, which checks its own results.
func useGoClient(s testenv.Shell, name string) { s.OK("producer", name) }

func useEnqueue(s testenv.Shell, name string) {
	t, label := s.T, "--label=run="+name
	run := func(flags ...string) testenv.Output {
		return s.Run("enqueue", append([]string{"run", label}, flags...)...)
	}

	equal(t, "a single job", run("--key", name, "--stdin", name, "--env", "A=é", "--cmd", "cat; echo $A >&2; exit 3"),
		testenv.Output{Code: 3, Stdout: name, Stderr: "é\n"})
	equal(t, "the job of its key", decodeResults(t, s.OK("enqueue", "result", "--key", name))[0].Stdout, name)

	// Content is stored once for each hash, so each run has its own.
	input, out := randomBytes(name, 2<<20), t.TempDir()
	equal(t, "the exit code of a job with files", run("--file", "in/data="+tempFile(t, input), "--cmd", "cp in/data copy", "--output", "copy", "--out", out).Code, 0)
	equal(t, "the output file", readFile(t, out, "copy"), input)

	checkGraded(t, decodeResults(t, batch(s, fmt.Sprintf(gradedJobs, name), label)))
	equal(t, "a job with a secret", run("--cmd", secretCmd, "--secret", secret).Stdout, secretOutput)

	running := startLongJob(s, label)
	equal(t, "the cancelled jobs", strings.TrimSpace(s.OK("enqueue", "cancel", running)), running)
	equal(t, "the cancelled job's status", wait(s, running).Status, job.Cancelled)

	s.OK("enqueue", "workspace", "put", name, tempFile(t, "put\n"), "notes")
	equal(t, "the exit code of a job in a workspace", run("--workspace", name, "--cmd", "echo added >> notes").Code, 0)
	equal(t, "the workspace's file", s.OK("enqueue", "workspace", "get", name, "notes"), "put\nadded\n")
	equal(t, "whether the workspace is listed", strings.Contains(s.OK("enqueue", "workspace", "list"), name), true)
	s.OK("enqueue", "workspace", "close", name)
}
