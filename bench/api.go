package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const (
	followers = 1000
	// apiName is the application name that identifies the API's connections to Postgres.
	apiName = "bench-api"
)

func init() {
	scenarios = append(scenarios,
		scenario{"api-batch", withAPI(batchOverHTTP)}, scenario{"api-latency", withAPI(lineLatency)}, scenario{"api-followers", withAPI(manyFollowers)})
}

// withAPI is like withStack, but also starts `worker api`. The scenario gets a second stack, whose client uses HTTP and
// whose process is the API server.
func withAPI(run func(ctx context.Context, direct, api *stack) error, variables ...string) func(context.Context) error {
	return withStack(func(ctx context.Context, s *stack) error {
		api := &stack{worker: exec.CommandContext(ctx, "bin/worker", "api", "--listen", "127.0.0.1:0", "--config", os.DevNull)}
		api.worker.Env = []string{"SANDTRAIL_DATABASE_URL=" + s.env["SANDTRAIL_DATABASE_URL"], "SANDTRAIL_REDIS_URL=" + s.env["SANDTRAIL_REDIS_URL"], "PGAPPNAME=" + apiName}
		api.worker.Env = append(api.worker.Env, "SANDTRAIL_API_WEBHOOK_KEYS="+s.env["SANDTRAIL_API_WEBHOOK_KEYS"])
		api.worker.Env = append(api.worker.Env, variables...)
		messages, err := api.worker.StderrPipe()
		if err = errors.Join(err, api.worker.Start()); err != nil {
			return err
		}
		defer api.worker.Wait()                          //nolint:errcheck // Only the figures matter.
		defer api.worker.Process.Signal(syscall.SIGTERM) //nolint:errcheck // As above.
		first, _ := bufio.NewReader(messages).ReadString('\n')
		go io.Copy(os.Stderr, messages) //nolint:errcheck // It ends with the process.
		_, url, ready := strings.Cut(first, "url=")
		if !ready {
			return fmt.Errorf("`worker api` says: %s", first)
		}
		if api.client, err = client.Open(ctx, client.Config{APIURL: url, APIKey: s.env["SANDTRAIL_API_KEY"]}); err != nil {
			return err
		}
		defer api.client.Close()
		api.env = map[string]string{"SANDTRAIL_API_URL": strings.TrimSpace(url), "SANDTRAIL_API_KEY": s.env["SANDTRAIL_API_KEY"]}
		return run(ctx, s, api)
	}, variables...)
}

// batchOverHTTP compares the direct client with the HTTP one. It alternates them, so that changes in the machine's load
// affect both alike.
func batchOverHTTP(ctx context.Context, direct, api *stack) error {
	const jobs = 1000
	if _, err := api.batch(ctx, bashTrue.job, 100); err != nil {
		return err
	}
	var rates [2][]float64
	var ratios []float64
	for round := range rounds {
		for turn := range 2 {
			via := (round + turn) % 2
			took, err := []*stack{direct, api}[via].batch(ctx, bashTrue.job, jobs)
			if err != nil {
				return err
			}
			rates[via] = append(rates[via], jobs/took.Seconds())
		}
		ratios = append(ratios, rates[1][round]/rates[0][round])
	}
	report("batches of 1,000, direct", "%.0f jobs/s", median(rates[0]))
	report("batches of 1,000, over HTTP", "%.0f jobs/s", median(rates[1]))
	report("HTTP against direct, by round", "%.2f (%.2f to %.2f)", median(ratios), slices.Min(ratios), slices.Max(ratios))
	return nil
}

// clockJob returns a job that prints the time in microseconds on each line. A box shares its host's clock, so the times
// can be compared.
func clockJob(lines int, pause string) job.Job {
	return job.Job{Cmd: fmt.Sprintf("sleep 2; for i in {1..%d}; do echo ${EPOCHREALTIME/./}; sleep %s; done", lines, pause), Limits: job.Limits{Wall: job.Duration(time.Hour)}}
}

// delays follows a clockJob, and returns how long each line took to arrive.
func delays(ctx context.Context, c *client.Client, id job.ID) (all []time.Duration, err error) {
	for event, err := range c.Follow(ctx, id, 0) {
		if err != nil {
			return nil, err
		}
		for line := range strings.FieldsSeq(string(event.Data)) {
			printed, _ := strconv.ParseInt(line, 10, 64)
			all = append(all, time.Since(time.UnixMicro(printed)))
		}
	}
	return all, nil
}

func reportDelays(what string, all []time.Duration) {
	slices.Sort(all)
	report(what, "median %.0f ms, 99%% %.0f ms, most %.0f ms", milliseconds(median(all)), milliseconds(all[len(all)*99/100]), milliseconds(all[len(all)-1]))
}

func lineLatency(ctx context.Context, _, api *stack) error {
	const lines = 200
	id, err := api.client.Submit(ctx, clockJob(lines, "0.05"))
	if err != nil {
		return err
	}
	all, err := delays(ctx, api.client, id)
	if err != nil || len(all) != lines {
		return errors.Join(err, fmt.Errorf("%d of %d lines came", len(all), lines))
	}
	reportDelays("a line from the box to a follower", all)
	return nil
}

// manyFollowers measures many followers of one job that is printing, then one follower for each of many jobs, both live
// and as a replay.
func manyFollowers(ctx context.Context, direct, api *stack) error {
	const lines, size = 20, 256 * job.KiB
	db, err := store.Open(ctx, direct.env["SANDTRAIL_DATABASE_URL"])
	if err != nil {
		return err
	}
	defer db.Close()
	var connections atomic.Int64
	runFollowers := func(follow func(ctx context.Context, i int) error) (time.Duration, error) {
		began := time.Now()
		group, following := errgroup.WithContext(ctx)
		for i := range followers {
			group.Go(func() error { return follow(following, i) })
		}
		go func() {
			for now := int64(0); db.DB().QueryRow(following, "SELECT count(*) FROM pg_stat_activity WHERE application_name = $1", apiName).Scan(&now) == nil; {
				connections.Store(max(connections.Load(), now))
				time.Sleep(100 * time.Millisecond)
			}
		}()
		err := group.Wait()
		return time.Since(began), err
	}

	id, err := api.client.Submit(ctx, clockJob(lines, "0.5"))
	if err != nil {
		return err
	}
	seen := make([][]time.Duration, followers)
	if _, err := runFollowers(func(ctx context.Context, i int) (err error) {
		if seen[i], err = delays(ctx, api.client, id); err == nil && len(seen[i]) != lines {
			err = fmt.Errorf("%d of %d lines came", len(seen[i]), lines)
		}
		return err
	}); err != nil {
		return err
	}
	reportDelays("a line to each of 1,000 followers of one job", slices.Concat(seen...))

	batch, err := api.client.SubmitBatch(ctx, slices.Repeat([]job.Job{{Cmd: fmt.Sprint("head -c ", int64(size), " /dev/zero")}}, followers))
	if err != nil {
		return err
	}
	for _, replay := range []string{"1,000 jobs of 256 KiB, each with a follower", "1,000 followers replay 256 KiB each, all at once"} {
		took, err := runFollowers(func(ctx context.Context, i int) error { return receive(ctx, api.client, batch.Jobs[i], size) })
		if err != nil {
			return err
		}
		report(replay, "%.1f s", took.Seconds())
	}
	peak, err := api.peakMemory()
	report("the API's peak memory", "%.0f MiB", peak)
	report("its most connections to Postgres", "%d, of a pool of %d", connections.Load(), db.DB().Config().MaxConns)
	return err
}

func receive(ctx context.Context, c *client.Client, id job.ID, size job.Size) error {
	for event, err := range c.Follow(ctx, id, 0) {
		if size -= job.Size(len(event.Data)); err != nil {
			return err
		}
	}
	if size != 0 {
		return fmt.Errorf("a follower of %s lacks %d bytes", id, size)
	}
	return nil
}
