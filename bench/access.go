package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandtrail/sandtrail/internal/audit/access"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// discardReads stands in for the function that records reads, since the product has no way to turn that off.
const discardReads = `CREATE OR REPLACE FUNCTION sandtrail.record_reads(p_reads jsonb) RETURNS void LANGUAGE sql AS ''`

func init() {
	scenarios = append(scenarios, scenario{"access", withAPI(costOfReads, "SANDTRAIL_API_RATE=1000000")})
}

// costOfReads compares the API's throughput with and without the record of reads. It alternates the two, so that changes
// in the machine's load affect both alike.
func costOfReads(ctx context.Context, direct, api *stack) error {
	const jobs, pairs = 1000, 5
	db, err := store.Open(ctx, direct.env["SANDTRAIL_DATABASE_URL"])
	if err != nil {
		return err
	}
	defer db.Close()
	var (
		recordReads string
		postmaster  int
	)
	if err := db.DB().QueryRow(ctx, `SELECT pg_get_functiondef('sandtrail.record_reads'::regproc),
		split_part(pg_read_file('postmaster.pid'), E'\n', 1)::int`).Scan(&recordReads, &postmaster); err != nil {
		return err
	}
	ended, err := api.client.SubmitBatch(ctx, slices.Repeat([]job.Job{bashTrue.job}, jobs))
	if err != nil {
		return err
	} else if _, err := api.batch(ctx, bashTrue.job, jobs); err != nil {
		return err
	}
	inParallel := func(count int, request func(int) (job.Result, error)) error {
		var group errgroup.Group
		group.SetLimit(concurrency)
		for i := range count {
			group.Go(func() error {
				result, err := request(i)
				return errors.Join(err, succeeded(result))
			})
		}
		return group.Wait()
	}
	for _, load := range []struct {
		name  string
		count int
		run   func(count int) error
	}{
		{"jobs in batches", 2 * jobs, func(count int) error { _, err := api.batch(ctx, bashTrue.job, count); return err }},
		{"jobs one by one", jobs, func(count int) error {
			return inParallel(count, func(int) (job.Result, error) { return api.client.Run(ctx, bashTrue.job) })
		}},
		{"nothing but reads of results", 5 * jobs, func(count int) error {
			return inParallel(count, func(i int) (job.Result, error) { return api.client.Result(ctx, ended.Jobs[i%jobs]) })
		}},
	} {
		var rates [2][]float64
		var ratios []float64
		var cpu [2]time.Duration
		for pair := range pairs {
			for turn := range 2 {
				recorded := (pair + turn) % 2
				if _, err := db.DB().Exec(ctx, []string{discardReads, recordReads}[recorded]); err != nil {
					return err
				}
				before, beforeErr := serverCPU(postmaster, direct, api)
				began := time.Now()
				if err := load.run(load.count); err != nil {
					return err
				}
				rates[recorded] = append(rates[recorded], float64(load.count)/time.Since(began).Seconds())
				after, err := serverCPU(postmaster, direct, api)
				if cpu[recorded] += (after - before) / time.Duration(pairs*load.count); err != nil || beforeErr != nil {
					return errors.Join(err, beforeErr)
				}
			}
			ratios = append(ratios, rates[1][pair]/rates[0][pair])
		}
		report(load.name, "%.0f/s recorded, %.0f/s not; by round %.2f (%.2f to %.2f)",
			median(rates[1]), median(rates[0]), median(ratios), slices.Min(ratios), slices.Max(ratios))
		report("  the servers' CPU time for each", "%d µs recorded, %d µs not", cpu[1].Microseconds(), cpu[0].Microseconds())
	}
	if _, err := db.DB().Exec(ctx, recordReads); err != nil {
		return err
	}
	return costOfOneRead(ctx, db, ended.Jobs)
}

// serverCPU is the time that Postgres, the worker and the API have used. A busy machine disturbs it less than it does a rate.
func serverCPU(postmaster int, direct, api *stack) (time.Duration, error) {
	postgres, err := processTreeCPU(postmaster)
	worker, workerErr := direct.cpuTime()
	server, apiErr := api.cpuTime()
	return postgres + worker + server, errors.Join(err, workerErr, apiErr)
}

// costOfOneRead times the recorder by itself.
func costOfOneRead(ctx context.Context, db *store.Store, ids []job.ID) error {
	recorder := access.NewRecorder(db)
	var times []time.Duration
	for range 20 {
		began := time.Now()
		for _, id := range ids {
			if err := recorder.Add(ctx, access.Reader{Actor: "bench", KeyID: "bench"}, id, access.Result); err != nil {
				return err
			}
		}
		if err := recorder.Flush(ctx); err != nil {
			return err
		}
		times = append(times, time.Since(began)/time.Duration(len(ids)))
	}
	report(fmt.Sprintf("one read, in a group of %d", len(ids)), "%d µs", median(times).Microseconds())
	return nil
}
