package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

const (
	rounds    = 5
	roundTime = 2 * time.Second
)

// program is the same work, as a command and as a job.
type program struct {
	Name   string
	Argv   []string
	Output string
	job    job.Job
	// Sources, if set, are used in rotation as a bare process's last argument.
	Sources []string
}

var (
	bashTrue = program{Name: "bash -c true", Argv: []string{"/bin/bash", "-c", "true"}, job: job.Job{Cmd: "true"}}
	printOne = program{Name: "print(1)", Argv: []string{"/usr/bin/python3", "-c", "print(1)"}, Output: "1\n", job: job.Job{Runtime: "python", Code: "print(1)"}}
)

func init() {
	scenarios = append(scenarios,
		scenario{"rates", withStack(rates)}, scenario{"idle", withStack(idle)}, scenario{"output", withStack(heavyOutput)})
}

// runner is one way to run programs, with the rates measured for it.
type runner struct {
	name string
	time timer
	// n is how many runs fill a round.
	n     int
	rates []float64
}

func (s *stack) timer(ctx context.Context, p program, n, parallel int) (time.Duration, error) {
	if parallel > 1 {
		return s.batch(ctx, p.job, n)
	}
	return repeat(func(ctx context.Context, p program) (string, error) {
		result, err := s.client.Run(ctx, p.job)
		return result.Stdout, errors.Join(err, succeeded(result))
	})(ctx, p, n, parallel)
}

func rates(ctx context.Context, s *stack) error {
	container, err := output(ctx, "docker", "run", "--detach", "--rm", "--network", "none", image, "sleep", "3600")
	if err != nil {
		return err
	}
	container = strings.TrimSpace(container)
	defer output(context.WithoutCancel(ctx), "docker", "rm", "--force", container) //nolint:errcheck // It also ends by itself.
	if err := unpackImage(ctx); err != nil {
		return err
	}
	runners := []runner{{name: "bare process", time: bare}, {name: "docker exec", time: dockerExec(container)}}
	if *goJudgeURL != "" {
		version := program{Argv: []string{"/usr/bin/python3", "-VV"}}
		if version.Output, err = output(ctx, "docker", "exec", container, "python3", "-VV"); err != nil {
			return err
		}
		if _, err := repeat(goJudge)(ctx, version, 1, 1); err != nil {
			return fmt.Errorf("go-judge must mount its /bin, /lib and /usr from %s: %w", imageRoot, err)
		}
		runners = append(runners, runner{name: "go-judge", time: repeat(goJudge)})
	}
	runners = append(runners, runner{name: "Sandtrail", time: s.timer})
	for _, p := range []program{bashTrue, printOne} {
		if err := compare(ctx, p, runners); err != nil {
			return err
		}
	}
	return nil
}

// compare alternates between the runners, so that changes in the machine's load affect them all alike.
func compare(ctx context.Context, p program, runners []runner) error {
	const warmUps = 2
	for round := -warmUps; round < rounds; round++ {
		for i := range runners {
			w := &runners[i]
			if round == -warmUps {
				w.n, w.rates = 8*concurrency, nil
			}
			took, err := w.time(ctx, p, w.n, concurrency)
			if err != nil {
				return fmt.Errorf("%s: %w", w.name, err)
			}
			rate := float64(w.n) / took.Seconds()
			if w.n = max(int(rate*roundTime.Seconds()), 8*concurrency); round >= 0 {
				w.rates = append(w.rates, rate)
			}
		}
	}
	for _, w := range runners {
		wait, err := latency(ctx, p, w.time)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		report(p.Name+", "+w.name, "%6.0f /s  %4.2f of the first   one alone %6.2f ms",
			median(w.rates), median(w.rates)/median(runners[0].rates), milliseconds(wait))
	}
	return nil
}

// latency is the median time of one run, with a pause before each so that the stack is idle.
func latency(ctx context.Context, p program, run timer) (time.Duration, error) {
	var times []time.Duration
	for range 61 {
		time.Sleep(20 * time.Millisecond)
		took, err := run(ctx, p, 1, 1)
		if err != nil {
			return 0, err
		}
		times = append(times, took)
	}
	return median(times), nil
}

func idle(ctx context.Context, s *stack) error {
	const span = 20 * time.Second
	if _, err := s.batch(ctx, bashTrue.job, 100); err != nil {
		return err
	}
	before, err := s.cpuTime()
	time.Sleep(span)
	after, afterErr := s.cpuTime()
	report("an idle worker", "%.2f%% of a core", 100*float64(after-before)/float64(span))
	return errors.Join(err, afterErr)
}

func heavyOutput(ctx context.Context, s *stack) error {
	took, err := s.batch(ctx, job.Job{Cmd: "head -c 16M /dev/urandom"}, 4)
	if err != nil {
		return err
	}
	peak, err := s.peakMemory()
	report("four jobs that each write 16 MiB", "%.2f s, worker's peak %.0f MiB", took.Seconds(), peak)
	return err
}
