package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/job"
)

// stack is `worker dev` in a temporary folder, with its usual settings: Postgres commits with fsync.
type stack struct {
	dir    string
	worker *exec.Cmd
	exited chan struct{}
	// env holds the variables that reach the stack.
	env    map[string]string
	client *client.Client
}

func startStack(ctx context.Context, variables ...string) (*stack, error) {
	dir, err := os.MkdirTemp("", "sandtrail-bench-")
	if err != nil {
		return nil, err
	}
	output, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return nil, err
	}
	defer output.Close()
	s := &stack{dir: dir, exited: make(chan struct{})}
	s.worker = exec.Command("bin/worker", "dev", "--dir", filepath.Join(dir, "stack"), "--slots", strconv.Itoa(concurrency)) //nolint:noctx // stop ends it.
	s.worker.Stderr, s.worker.Env = output, append(os.Environ(), variables...)
	if err := s.worker.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(s.exited)
		_ = s.worker.Wait()
	}()
	for s.env == nil {
		select {
		case <-s.exited:
			return nil, fmt.Errorf("`worker dev` stopped; see %s", output.Name())
		case <-time.After(50 * time.Millisecond):
			s.env, _ = settings.ReadEnvFile(filepath.Join(dir, "stack", "env"))
		}
	}
	s.client, err = client.Open(ctx, client.Config{DatabaseURL: s.env["SANDTRAIL_DATABASE_URL"], RedisURL: s.env["SANDTRAIL_REDIS_URL"]})
	if err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

func (s *stack) stop() {
	if s.client != nil {
		_ = s.client.Close()
	}
	_ = s.worker.Process.Signal(syscall.SIGTERM)
	<-s.exited
	_ = os.RemoveAll(s.dir)
}

// withStack gives a scenario a new stack, whose worker has the variables.
func withStack(run func(context.Context, *stack) error, variables ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		s, err := startStack(ctx, variables...)
		if err != nil {
			return err
		}
		defer s.stop()
		return run(ctx, s)
	}
}

// batch returns the time from submitting n copies of a job to having read the last committed result.
func (s *stack) batch(ctx context.Context, j job.Job, n int) (time.Duration, error) {
	return s.batchOf(ctx, slices.Repeat([]job.Job{j}, n))
}

func (s *stack) batchOf(ctx context.Context, jobs []job.Job) (time.Duration, error) {
	began := time.Now()
	batch, err := s.client.SubmitBatch(ctx, jobs)
	if err != nil {
		return 0, err
	}
	for result, err := range s.client.WaitBatch(ctx, batch) {
		if err := errors.Join(err, succeeded(result)); err != nil {
			return 0, err
		}
	}
	return time.Since(began), nil
}

// enqueue runs that command with the stack's variables, and returns its time and its peak memory in MiB.
func (s *stack) enqueue(ctx context.Context, stdout io.Writer, args ...string) (took time.Duration, peak float64, err error) {
	return s.measure(exec.CommandContext(ctx, "bin/enqueue", args...), stdout)
}

// measure is enqueue for any command.
func (s *stack) measure(command *exec.Cmd, stdout io.Writer) (took time.Duration, peak float64, err error) {
	var stderr bytes.Buffer
	command.Stdout, command.Stderr, command.Env = stdout, &stderr, os.Environ()
	for name, value := range s.env {
		command.Env = append(command.Env, name+"="+value)
	}
	began := time.Now()
	if err := command.Start(); err != nil {
		return 0, 0, err
	}
	// The peak is polled from /proc, because the child's rusage would include this program's own peak.
	ended := make(chan error)
	go func() { ended <- command.Wait() }()
	for {
		select {
		case <-time.After(50 * time.Millisecond):
			now, _ := peakMemoryOf(command.Process.Pid)
			peak = max(peak, now)
		case err := <-ended:
			if err != nil {
				err = fmt.Errorf("%s: %w: %.500s", command.Args[:2], err, &stderr)
			}
			return time.Since(began), peak, err
		}
	}
}

func succeeded(r job.Result) error {
	if r.Status != job.Succeeded {
		return fmt.Errorf("a job ended as %q: %s %.200s", r.Status, r.Message, r.Stderr)
	}
	return nil
}
