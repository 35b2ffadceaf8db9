package main

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

var humanEvalFile = flag.String("humaneval", "", "HumanEval.jsonl.gz, for the scenario warm")

func init() { scenarios = append(scenarios, scenario{"warm", withStack(warmPython)}) }

// warmPython runs HumanEval's reference solutions with their tests, ten times over, each way in turn.
func warmPython(ctx context.Context, s *stack) error {
	if *humanEvalFile == "" {
		report("HumanEval", "not measured: give -humaneval FILE")
		return nil
	}
	sources, err := referenceSolutions(*humanEvalFile)
	if err := errors.Join(err, unpackImage(ctx)); err != nil {
		return err
	}
	const repeats = 10
	as := func(runtime string) func(int) (time.Duration, error) {
		return func(n int) (time.Duration, error) {
			jobs := make([]job.Job, n)
			for i := range jobs {
				jobs[i] = job.Job{Runtime: runtime, Code: sources[i%len(sources)]}
			}
			return s.batchOf(ctx, jobs)
		}
	}
	var bareRate float64
	for _, variant := range []struct {
		name string
		time func(n int) (time.Duration, error)
	}{
		{"bare processes", func(n int) (time.Duration, error) {
			return bare(ctx, program{Argv: []string{"/usr/bin/python3", "-c"}, Sources: sources}, n, concurrency)
		}},
		{"python-warm", as("python-warm")}, {"python", as("python")},
	} {
		_, warmErr := variant.time(8 * concurrency)
		took, err := variant.time(repeats * len(sources))
		if err := errors.Join(warmErr, err); err != nil {
			return err
		}
		rate := float64(repeats*len(sources)) / took.Seconds()
		if bareRate == 0 {
			bareRate = rate
		}
		report(fmt.Sprintf("HumanEval, %d jobs, %s", repeats*len(sources), variant.name), "%6.0f /s  %4.2f of bare", rate, rate/bareRate)
	}
	return nil
}

func referenceSolutions(path string) (sources []string, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := gzip.NewReader(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for lines := json.NewDecoder(text); lines.More(); {
		var p map[string]string
		if err := lines.Decode(&p); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		sources = append(sources, fmt.Sprintf("%s%s\n%s\ncheck(%s)\n", p["prompt"], p["canonical_solution"], p["test"], p["entry_point"]))
	}
	return sources, nil
}
