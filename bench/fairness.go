package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/job"
)

func init() { scenarios = append(scenarios, scenario{"fairness", fairness}) }

// A load is what one tenant does to the fleet. It returns once that is in place, and may go on in the background until ctx ends.
type load func(ctx context.Context, tenant *client.Client, background *sync.WaitGroup) error

// fairness times one tenant's short job on two slots, alone and then under another tenant's load.
func fairness(ctx context.Context) error {
	usual := concurrency
	defer func() { concurrency = usual }()
	concurrency = 2
	for _, l := range []struct {
		name string
		load load
		runs int
	}{
		{"3,000 jobs, each with another missing image", queueMissingImages, 101},
		{"5,000 jobs of one second", queueSlowJobs, 11},
		{"jobs with 60 MiB of input", runLargeInputs, 301},
		{"a batch of 100,000 being cancelled", cancelLargeBatch, 301},
	} {
		if err := withStack(func(ctx context.Context, s *stack) error { return s.timeBeside(ctx, l.name, l.load, l.runs) })(ctx); err != nil {
			return fmt.Errorf("%s: %w", l.name, err)
		}
	}
	return nil
}

func (s *stack) timeBeside(ctx context.Context, name string, start load, runs int) error {
	other, err := client.Open(ctx, client.Config{DatabaseURL: s.env["SANDTRAIL_DATABASE_URL"], RedisURL: s.env["SANDTRAIL_REDIS_URL"], Tenant: "other"})
	if err != nil {
		return err
	}
	defer other.Close()
	// Each tenant gets warm boxes first, since making one is a load of its own.
	if _, err := other.Run(ctx, bashTrue.job); err != nil {
		return err
	}
	alone, err := s.shortJobTimes(ctx, 101)
	if err != nil {
		return err
	}
	var background sync.WaitGroup
	defer background.Wait()
	loading, stop := context.WithCancel(ctx)
	defer stop()
	if err := start(loading, other, &background); err != nil {
		return err
	}
	beside, err := s.shortJobTimes(ctx, runs)
	if err != nil {
		return err
	}
	report("beside "+name, "%.1f ms, %.1f times its %.1f ms alone; at worst %.0f ms", milliseconds(median(beside)),
		float64(median(beside))/float64(median(alone)), milliseconds(median(alone)), milliseconds(slices.Max(beside)))
	return nil
}

func (s *stack) shortJobTimes(ctx context.Context, runs int) ([]time.Duration, error) {
	times := make([]time.Duration, runs)
	for i := range times {
		time.Sleep(20 * time.Millisecond)
		var err error
		if times[i], err = s.timer(ctx, bashTrue, 1, 1); err != nil {
			return nil, err
		}
	}
	return times, nil
}

func queueMissingImages(ctx context.Context, tenant *client.Client, _ *sync.WaitGroup) error {
	jobs := make([]job.Job, 3000)
	for i := range jobs {
		jobs[i] = job.Job{Cmd: "true", Image: fmt.Sprint("sandtrail/missing-", i)}
	}
	_, err := tenant.SubmitBatch(ctx, jobs)
	return err
}

func queueSlowJobs(ctx context.Context, tenant *client.Client, _ *sync.WaitGroup) error {
	_, err := tenant.SubmitBatch(ctx, slices.Repeat([]job.Job{{Cmd: "sleep 1"}}, 5000))
	return err
}

func runLargeInputs(ctx context.Context, tenant *client.Client, background *sync.WaitGroup) error {
	input := make([]byte, 60*job.MiB)
	rand.Read(input)
	run := func() error {
		rand.Read(input[:16])
		result, err := tenant.Run(ctx, job.Job{Cmd: "wc -c", Stdin: string(input)})
		return errors.Join(err, succeeded(result))
	}
	if err := run(); err != nil {
		return err
	}
	background.Go(func() {
		for run() == nil { //nolint:revive // The condition does the work.
		}
	})
	return nil
}

func cancelLargeBatch(ctx context.Context, tenant *client.Client, background *sync.WaitGroup) error {
	batch, err := tenant.SubmitBatch(ctx, slices.Repeat([]job.Job{bashTrue.job}, 100_000))
	if err != nil {
		return err
	}
	background.Go(func() {
		began := time.Now()
		cancelled, err := tenant.Cancel(context.WithoutCancel(ctx), job.Filter{Batch: batch.ID})
		report("the cancelling", "%d jobs in %.1f s; error: %v", len(cancelled), time.Since(began).Seconds(), err)
	})
	return nil
}
