package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func init() { scenarios = append(scenarios, scenario{"scale", scale}) }

func scale(ctx context.Context) error {
	for _, n := range []int{10000, 100000} {
		if err := withStack(func(ctx context.Context, s *stack) error { return largeBatch(ctx, s, n) })(ctx); err != nil {
			return err
		}
	}
	return nil
}

// successes counts the results that `enqueue batch` prints, and keeps none.
type successes struct {
	count int
	rest  []byte
}

func (s *successes) Write(p []byte) (int, error) {
	s.rest = append(s.rest, p...)
	whole := bytes.LastIndexByte(s.rest, '\n') + 1
	s.count += bytes.Count(s.rest[:whole], []byte(`"status":"succeeded"`))
	s.rest = append(s.rest[:0], s.rest[whole:]...)
	return len(p), nil
}

func largeBatch(ctx context.Context, s *stack, n int) error {
	file := filepath.Join(s.dir, "batch.jsonl")
	if err := os.WriteFile(file, []byte(strings.Repeat(`{"cmd": "true"}`+"\n", n)), 0o600); err != nil {
		return err
	}
	if _, err := s.batch(ctx, bashTrue.job, 8*concurrency); err != nil {
		return err
	}
	var printed successes
	took, producer, err := s.enqueue(ctx, &printed, "batch", file)
	worker, peakErr := s.peakMemory()
	if err := errors.Join(err, peakErr); err != nil || printed.count != n {
		return errors.Join(err, fmt.Errorf("%d of %d jobs succeeded", printed.count, n))
	}
	report(fmt.Sprint("a batch of ", n), "%.2f ms a job; peaks: enqueue %.0f MiB, worker %.0f MiB", milliseconds(took)/float64(n), producer, worker)
	return nil
}
