package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"
)

func init() { scenarios = append(scenarios, scenario{"cost", withStack(cost)}) }

// resourceTotals is the running totals of the servers and the worker.
type resourceTotals struct {
	postgresMS, redisMS, workerMS float64
	commits, logBytes             float64
	redisCommands, redisBytes     float64
}

func cost(ctx context.Context, s *stack) error {
	const n = 5000
	if _, err := s.batch(ctx, bashTrue.job, 500); err != nil {
		return err
	}
	before, beforeErr := s.resourceTotals(ctx)
	_, err := s.batch(ctx, bashTrue.job, n)
	after, afterErr := s.resourceTotals(ctx)
	each := func(before, after float64) float64 { return (after - before) / n }
	report("a job costs Postgres", "%.2f ms of CPU, %.2f commits that write, %.0f bytes of WAL",
		each(before.postgresMS, after.postgresMS), each(before.commits, after.commits), each(before.logBytes, after.logBytes))
	report("a job costs Redis", "%.2f ms of CPU, %.1f commands, %.0f bytes in and out",
		each(before.redisMS, after.redisMS), each(before.redisCommands, after.redisCommands), each(before.redisBytes, after.redisBytes))
	report("a job costs its worker", "%.2f ms of CPU", each(before.workerMS, after.workerMS))

	const span = 10 * time.Second
	time.Sleep(span)
	idle, idleErr := s.resourceTotals(ctx)
	report("an idle worker costs Postgres", "%.2f%% of a core", 100*(idle.postgresMS-after.postgresMS)/milliseconds(span))
	return errors.Join(beforeErr, err, afterErr, idleErr)
}

func (s *stack) resourceTotals(ctx context.Context) (total resourceTotals, err error) {
	time.Sleep(time.Second) // For the sealer to catch up.
	db, err := pgx.Connect(ctx, s.env["SANDTRAIL_DATABASE_URL"])
	if err != nil {
		return total, err
	}
	defer db.Close(ctx)
	var postmaster int
	err = db.QueryRow(ctx, `SELECT pg_current_xact_id()::text::float8, (pg_current_wal_insert_lsn() - '0/0')::float8,
		split_part(pg_read_file('postmaster.pid'), E'\n', 1)::int`).Scan(&total.commits, &total.logBytes, &postmaster)
	postgres, cpuErr := processTreeCPU(postmaster)
	total.postgresMS = milliseconds(postgres)

	options, parseErr := redis.ParseURL(s.env["SANDTRAIL_REDIS_URL"])
	if err := errors.Join(err, cpuErr, parseErr); err != nil {
		return total, err
	}
	server := redis.NewClient(options)
	defer server.Close()
	info := server.InfoMap(ctx)
	number := func(section, key string) float64 {
		value, _ := strconv.ParseFloat(info.Item(section, key), 64)
		return value
	}
	total.redisMS = 1000 * (number("CPU", "used_cpu_sys") + number("CPU", "used_cpu_user"))
	total.redisCommands = number("Stats", "total_commands_processed")
	total.redisBytes = number("Stats", "total_net_input_bytes") + number("Stats", "total_net_output_bytes")
	worker, err := s.cpuTime()
	total.workerMS = milliseconds(worker)
	return total, errors.Join(err, info.Err())
}
