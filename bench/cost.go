package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"
)

func init() { scenarios = append(scenarios, scenario{"cost", withStack(cost)}) }

// spent is the running totals of the servers and the worker.
type spent struct {
	postgresMS, redisMS, workerMS float64
	commits, logBytes             float64
	redisCommands, redisBytes     float64
}

func cost(ctx context.Context, s *stack) error {
	const n = 5000
	if _, err := s.batch(ctx, bashTrue.job, 500); err != nil {
		return err
	}
	before, beforeErr := s.spent(ctx)
	_, err := s.batch(ctx, bashTrue.job, n)
	after, afterErr := s.spent(ctx)
	each := func(before, after float64) float64 { return (after - before) / n }
	report("a job costs Postgres", "%.2f ms of CPU, %.2f commits that write, %.0f bytes of WAL",
		each(before.postgresMS, after.postgresMS), each(before.commits, after.commits), each(before.logBytes, after.logBytes))
	report("a job costs Redis", "%.2f ms of CPU, %.1f commands, %.0f bytes in and out",
		each(before.redisMS, after.redisMS), each(before.redisCommands, after.redisCommands), each(before.redisBytes, after.redisBytes))
	report("a job costs its worker", "%.2f ms of CPU", each(before.workerMS, after.workerMS))

	const span = 10 * time.Second
	time.Sleep(span)
	idle, idleErr := s.spent(ctx)
	report("an idle worker costs Postgres", "%.2f%% of a core", 100*(idle.postgresMS-after.postgresMS)/milliseconds(span))
	return errors.Join(beforeErr, err, afterErr, idleErr)
}

func (s *stack) spent(ctx context.Context) (total spent, err error) {
	time.Sleep(time.Second) // For the sealer to catch up.
	db, err := pgx.Connect(ctx, s.env["SANDTRAIL_DATABASE_URL"])
	if err != nil {
		return total, err
	}
	defer db.Close(ctx)
	var postmaster int
	err = db.QueryRow(ctx, `SELECT pg_current_xact_id()::text::float8, (pg_current_wal_insert_lsn() - '0/0')::float8,
		split_part(pg_read_file('postmaster.pid'), E'\n', 1)::int`).Scan(&total.commits, &total.logBytes, &postmaster)
	total.postgresMS = familyCPU(postmaster)

	options, parseErr := redis.ParseURL(s.env["SANDTRAIL_REDIS_URL"])
	if err := errors.Join(err, parseErr); err != nil {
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

// familyCPU is the time, in ms, of a process and of its children, living and dead.
func familyCPU(parent int) (total float64) {
	files, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, file := range files {
		text, _ := os.ReadFile(file)
		// From the third field of proc(5) on.
		fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
		if len(fields) > 14 && (fields[1] == strconv.Itoa(parent) || file == fmt.Sprintf("/proc/%d/stat", parent)) {
			for _, field := range fields[11:15] {
				ticks, _ := strconv.ParseFloat(field, 64)
				total += 10 * ticks
			}
		}
	}
	return total
}
