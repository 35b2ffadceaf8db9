package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

func init() {
	scenarios = append(scenarios,
		scenario{"files", withStack(largeFile)}, scenario{"masking", masking})
}

func largeFile(ctx context.Context, s *stack) error {
	if _, err := s.batch(ctx, bashTrue.job, 1); err != nil {
		return err
	}
	var times []time.Duration
	for range rounds {
		content := randomBytes(20 * job.MiB)
		began := time.Now()
		result, err := s.client.Run(ctx, job.Job{Cmd: "echo | cat - in > out", Files: map[string]string{"in": string(content)}, Outputs: []string{"out"}})
		if err := errors.Join(err, succeeded(result)); err != nil {
			return err
		} else if len(result.FilesBase64["out"]) != len(content)+1 {
			return errors.New("the file did not come back whole")
		}
		times = append(times, time.Since(began))
	}
	peak, err := s.peakMemory()
	report("20 MiB in and 20 MiB out", "%.2f s, worker's peak %.0f MiB", median(times).Seconds(), peak)
	return err
}

func masking(ctx context.Context) error {
	text, err := output(ctx, "go", "test", "./executor/internal/mask", "-run", "^$", "-bench", "^BenchmarkMasking$")
	rate := regexp.MustCompile(`[\d.]+ MB/s`).FindString(text)
	if rate == "" {
		return errors.Join(err, fmt.Errorf("no rate in %q", text))
	}
	report("masking four secrets in text", "%s", rate)
	return nil
}
