package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

func init() { scenarios = append(scenarios, scenario{"compilers", withStack(compilers)}) }

// compilers times a whole job that compiles and runs hello world, beside the host's own compiler with its cache warm.
// Each round has a new source, so that neither finds the program itself in a cache.
func compilers(ctx context.Context, s *stack) error {
	dir, err := os.MkdirTemp("", "sandtrail-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	for _, c := range []struct {
		runtime, file, source string
		compile               []string
	}{
		{"go", "main.go", "package main\nimport \"fmt\"\nfunc main() { fmt.Println(%q) }", []string{"go", "build"}},
		{"rust", "main.rs", "fn main() { println!(%q); }", []string{"rustc", "-C", "opt-level=2"}},
	} {
		if _, err := output(ctx, "bin/worker", "images", "build", "--quiet", c.runtime); err != nil {
			return err
		}
		var onHost, inBox []time.Duration
		for range 11 {
			code, source := fmt.Sprintf(c.source, job.NewID()), filepath.Join(dir, c.file)
			if err := os.WriteFile(source, []byte(code), 0o600); err != nil {
				return err
			}
			began := time.Now()
			_, hostErr := output(ctx, append(c.compile, "-o", filepath.Join(dir, "main"), source)...)
			compiled := time.Now()
			result, err := s.client.Run(ctx, job.Job{Runtime: c.runtime, Code: code})
			if err := errors.Join(hostErr, err, succeeded(result)); err != nil {
				return err
			}
			onHost, inBox = append(onHost, compiled.Sub(began)), append(inBox, time.Since(compiled))
		}
		report("hello world in "+c.runtime, "a job %.0f ms, the host's compiler %.0f ms: %.2f times",
			milliseconds(median(inBox)), milliseconds(median(onHost)), float64(median(inBox))/float64(median(onHost)))
	}
	return nil
}
