//go:build upgrade

// Package upgrade_test runs the programs of the release together with today's. `make test-upgrade` builds
// the release from git history, and runs these tests.
//
// They use only what users can: the commands, the Go client and the audit views. A change of the schema
// should therefore need no change here.
package upgrade_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

var releaseDir = flag.String("release", "", "`folder` of the release's programs")

func TestMain(m *testing.M) { testenv.Main(m) }

// released returns a shell with the same variables that runs the release's programs.
func released(s testenv.Shell) testenv.Shell {
	s.T.Helper()
	if *releaseDir == "" {
		s.T.Fatal("these tests need the release's programs; run `make test-upgrade`")
	}
	return s.From(*releaseDir)
}

// stop drains a worker, which must exit cleanly.
func stop(t testing.TB, worker *testenv.Process) {
	t.Helper()
	worker.Signal(syscall.SIGTERM)
	if out := worker.Wait(); out.Code != 0 {
		t.Fatalf("the worker exited with %d:\n%s", out.Code, out.Stderr)
	}
}

// batch gives lines of jobs to `enqueue batch`, and returns what it prints.
func batch(s testenv.Shell, lines string, flags ...string) string {
	s.T.Helper()
	out := s.Pipe(lines, "enqueue", append([]string{"batch", "-"}, flags...)...)
	if out.Code != 0 {
		s.T.Fatalf("enqueue batch: exit %d: %s", out.Code, out.Stderr)
	}
	return out.Stdout
}

// submit takes the flags of `enqueue run`, and returns the job's id.
func submit(s testenv.Shell, flags ...string) string {
	s.T.Helper()
	return strings.TrimSpace(s.OK("enqueue", append([]string{"run", "--detach"}, flags...)...))
}

// wait returns a job's result once it has ended.
func wait(s testenv.Shell, id string) job.Result {
	s.T.Helper()
	return decodeResults(s.T, s.OK("enqueue", "result", "--wait", id))[0]
}

// startLongJob returns the id of a running job, which writes a line five times a second until it is cancelled.
func startLongJob(s testenv.Shell, flags ...string) string {
	s.T.Helper()
	id := submit(s, append([]string{"--cmd", "while echo running; do sleep 0.2; done", "--wall", "10m"}, flags...)...)
	awaitMoreOutput(s, id)
	return id
}

func awaitMoreOutput(s testenv.Shell, id string) {
	s.T.Helper()
	before := s.OK("enqueue", "logs", id)
	testenv.Await(s.T, "more output of job "+id, func() bool { return len(s.OK("enqueue", "logs", id)) > len(before) })
}

// cancel ends a running job, which must be in the given attempt on the given host.
func cancel(s testenv.Shell, id string, attempt int, host string) {
	s.T.Helper()
	s.OK("enqueue", "cancel", id)
	r := wait(s, id)
	equal(s.T, "the cancelled job", fmt.Sprint(r.Status, " ", r.Attempt, " ", r.Host), fmt.Sprint(job.Cancelled, " ", attempt, " ", host))
}

// awaitSealed returns once a signed checkpoint covers every event. The record must be whole all along.
func awaitSealed(s testenv.Shell, flags ...string) {
	s.T.Helper()
	testenv.Await(s.T, "every event to be sealed", func() bool {
		var report struct {
			Whole            bool
			Events, Unsealed int
		}
		testenv.Must(s.T, json.Unmarshal([]byte(s.OK("audit", append([]string{"verify", "--json"}, flags...)...)), &report))
		return report.Whole && report.Events > 0 && report.Unsealed == 0
	})
}

// overHTTP returns a shell whose producers know only an API.
func overHTTP(s testenv.Shell, url, key string) testenv.Shell {
	return s.With("SANDTRAIL_DATABASE_URL=", "SANDTRAIL_REDIS_URL=", "SANDTRAIL_API_URL="+url, "SANDTRAIL_API_KEY="+strings.TrimSpace(key))
}

func decodeResults(t testing.TB, lines string) (results []job.Result) {
	t.Helper()
	for line := range strings.Lines(lines) {
		var result job.Result
		testenv.Must(t, json.Unmarshal([]byte(line), &result))
		results = append(results, result)
	}
	if len(results) == 0 {
		t.Fatal("no result was printed")
	}
	return results
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.300q, want %.300q", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// randomBytes do not compress, and are the same for the same seed.
func randomBytes(seed string, size int) string {
	var key [32]byte
	for i := range len(seed) {
		key[i%len(key)] += seed[i]
	}
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(key).Read(data)
	return string(data)
}

func tempFile(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	testenv.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func readFile(t testing.TB, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	testenv.Must(t, err)
	return string(content)
}
