package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandtrail/sandtrail/job"
)

const (
	smallTests = 200
	roundTrips = 10000
	samples    = 30000

	adder = "#include <cstdio>\nint main() { long a, b; if (std::scanf(\"%ld %ld\", &a, &b) == 2) std::printf(\"%ld\\n\", a + b); }"
)

func init() {
	scenarios = append(scenarios,
		scenario{"tests", withStack(manyTests)}, scenario{"interactive", withStack(interactive)}, scenario{"samples", withStack(manySamples)})
}

// manyTests times whole jobs, from submission to result and including the compilation. go-judge is timed only on
// running the tests.
func manyTests(ctx context.Context, s *stack) error {
	j := job.Job{Runtime: "cpp", Code: adder}
	for i := range smallTests {
		j.Tests = append(j.Tests, job.Test{Stdin: fmt.Sprintln(i, 7*i), Expected: fmt.Sprintln(8 * i)})
	}
	runners := map[string]func(parallel int) (time.Duration, error){
		"Sandtrail, compiling included": func(parallel int) (time.Duration, error) { return s.batch(ctx, j, parallel) },
	}
	if *goJudgeURL != "" {
		compiled, err := cacheInGoJudge(ctx, s)
		if err != nil {
			return err
		}
		runners["go-judge, compiled file cached"] = func(parallel int) (time.Duration, error) { return goJudgeTests(ctx, compiled, j.Tests, parallel) }
	}
	for _, parallel := range []int{1, concurrency} {
		rates := map[string][]float64{}
		for round := range rounds + 1 {
			for name, run := range runners {
				took, err := run(parallel)
				if err != nil {
					return err
				} else if round > 0 {
					rates[name] = append(rates[name], float64(parallel*smallTests)/took.Seconds())
				}
			}
		}
		for _, name := range slices.Sorted(maps.Keys(rates)) {
			report(fmt.Sprintf("%s, %d at once", name, parallel), "%.0f tests/s", median(rates[name]))
		}
	}
	return nil
}

func postToGoJudge[T any](ctx context.Context, body string, into *T) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSuffix(*goJudgeURL, "/")+"/run", strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := goJudgeClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return json.NewDecoder(response.Body).Decode(into)
}

// goJudgeRun is a request with standard input and further members.
const goJudgeRun = `{"cmd": [{"cpuLimit": 30000000000, "memoryLimit": 536870912, "procLimit": 64, "env": ["PATH=/usr/bin:/bin"],
	"files": [{"content": %q}, {"name": "stdout", "max": 65536}, {"name": "stderr", "max": 65536}], %s}]}`

type goJudgeResults []struct {
	Status         string
	Files, FileIDs map[string]string
}

// cacheInGoJudge gives it the very binary that Sandtrail's compiler makes, and returns its id.
func cacheInGoJudge(ctx context.Context, s *stack) (string, error) {
	built, err := s.client.Run(ctx, job.Job{Runtime: "cpp", Cmd: "g++ -O2 -std=gnu++20 -x c++ - && base64 a.out", Stdin: adder})
	if err := errors.Join(err, succeeded(built)); err != nil {
		return "", err
	}
	var results goJudgeResults
	err = postToGoJudge(ctx, fmt.Sprintf(goJudgeRun, built.Stdout, `"args": ["/bin/sh", "-c", "base64 -d > a"], "copyOutCached": ["a"]`), &results)
	if err != nil || len(results) != 1 || results[0].FileIDs["a"] == "" {
		return "", errors.Join(err, fmt.Errorf("go-judge answered %+v", results))
	}
	return results[0].FileIDs["a"], nil
}

// goJudgeTests runs the given number of submissions in parallel, each through the tests in order.
func goJudgeTests(ctx context.Context, compiled string, tests []job.Test, parallel int) (time.Duration, error) {
	var group errgroup.Group
	began := time.Now()
	for range parallel {
		group.Go(func() error {
			for _, t := range tests {
				var results goJudgeResults
				err := postToGoJudge(ctx, fmt.Sprintf(goJudgeRun, t.Stdin, fmt.Sprintf(`"args": ["a"], "copyIn": {"a": {"fileId": %q}}`, compiled)), &results)
				if err != nil || len(results) != 1 || results[0].Files["stdout"] != t.Expected {
					return errors.Join(err, fmt.Errorf("go-judge answered %+v", results))
				}
			}
			return nil
		})
	}
	err := group.Wait()
	return time.Since(began), err
}

func interactive(ctx context.Context, s *stack) error {
	const talk = `#include <stdio.h>
		int main(int argc, char **argv) {
			for (int i = 0, n; i < %d; i++) {
				if (argc > 1) printf("%%d\n", i), fflush(stdout);
				if (scanf("%%d", &n) != 1 || n != i) return 43;
				if (argc == 1) printf("%%d\n", n), fflush(stdout);
			}
			return argc > 1 ? 42 : 0;
		}`
	code := fmt.Sprintf(talk, roundTrips)
	// The wall limit is shorter than the conversation.
	result, err := s.client.Run(ctx, job.Job{
		Runtime: "c", Code: code, Tests: make([]job.Test, rounds), Limits: job.Limits{Wall: job.Duration(time.Second)},
		Checker: job.Checker{Interactive: true, Program: &job.Validator{Runtime: "c", Code: code}},
	})
	if err := errors.Join(err, succeeded(result)); err != nil {
		return err
	}
	var wall, cpu []float64
	for _, t := range result.Tests {
		wall, cpu = append(wall, float64(t.Usage.WallMS)/roundTrips), append(cpu, float64(t.Usage.CPUMS)/roundTrips)
	}
	report("one round trip: by the clock, the program's CPU", "%.3f ms, %.3f ms", median(wall), median(cpu))
	return nil
}

func manySamples(ctx context.Context, s *stack) error {
	const tasks = 150
	var problems, completions bytes.Buffer
	prompt := "def f(x):\n    '''" + strings.Repeat("Say what it does. ", 25) + "'''\n"
	for i := range tasks {
		fmt.Fprintf(&problems, `{"task_id": "t/%d", "prompt": %q, "entry_point": "f", "test": %q}`+"\n", i, prompt, "def check(f):\n"+strings.Repeat("    assert f(2) == 4\n", 25))
	}
	for i := range samples {
		fmt.Fprintf(&completions, `{"task_id": "t/%d", "completion": "    return x * %d  # %0200d\n"}`+"\n", i/(samples/tasks), 2+i%2, i)
	}
	files := []string{filepath.Join(s.dir, "problems.jsonl"), filepath.Join(s.dir, "samples.jsonl")}
	if err := errors.Join(os.WriteFile(files[0], problems.Bytes(), 0o600), os.WriteFile(files[1], completions.Bytes(), 0o600)); err != nil {
		return err
	}
	for _, what := range []string{"30,000 samples on python-warm", "the same again, with nothing to run"} {
		var printed bytes.Buffer
		took, peak, err := s.enqueue(ctx, &printed, append([]string{"grade", "--runtime", "python-warm"}, files...)...)
		if text := printed.Bytes(); err != nil || !bytes.Contains(text, []byte("pass@1 0.5000")) {
			return errors.Join(err, fmt.Errorf("enqueue grade ended with %q", text[max(len(text)-100, 0):]))
		}
		report(what, "%.0f s, enqueue's peak %.0f MiB", took.Seconds(), peak)
	}
	return nil
}
