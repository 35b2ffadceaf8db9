package main

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// fillMillion writes a year of executions straight into the tables. They have no events, so they would not verify.
const fillMillion = `
	INSERT INTO sandtrail.jobs (id, submitted_at, attempts, tenant, priority, actor, runtime, network_mode, code_sha256, spec_sha256, labels)
	SELECT lpad(to_hex(n), 32, '0')::uuid, '2026-01-01Z'::timestamptz + n * interval '31.5 s', 3, 'tenant' || n % 20, 'normal', 'actor' || n % 1000,
		'bash', 'none', hash, hash, jsonb_build_object('user', (n % 50000)::text)
	FROM generate_series(1, 1000000) AS n, encode(sha256(int4send(n / 4)), 'hex') AS hash;
	INSERT INTO sandtrail.files SELECT id, 20, 'code', '', code_sha256 FROM sandtrail.jobs;
	INSERT INTO sandtrail.executions (job_id, started_at, attempt, host, backend, enforcement, image_digest, limits)
	SELECT id, submitted_at, 1, 'host', 'docker', 'cgroup', 'sha256:0', '{}' FROM sandtrail.jobs;
	INSERT INTO sandtrail.results (job_id, finished_at, output_bytes, attempt, exit_code, status)
	SELECT id, submitted_at, 0, 1, 0, 'succeeded' FROM sandtrail.jobs;
	ANALYZE`

var seqScan = regexp.MustCompile(`Seq Scan on (jobs|files|executions|results)`)

func init() { scenarios = append(scenarios, scenario{"lookups", withStore(lookups)}) }

// lookups fails if a look-up among a million executions reads a whole table.
func lookups(ctx context.Context, _ *stack, db *store.Store) error {
	if _, err := db.DB().Exec(ctx, fillMillion); err != nil {
		return err
	}
	var (
		id   job.ID
		hash string
		day  = time.Date(2026, time.June, 1, 0, 0, 0, 0, time.UTC)
	)
	if err := db.DB().QueryRow(ctx, "SELECT id, code_sha256 FROM sandtrail.jobs ORDER BY id OFFSET 500000 LIMIT 1").Scan(&id, &hash); err != nil {
		return err
	}
	for _, l := range []struct {
		by, where string
		filter    query.Filter
	}{
		{"id", "job_id = @id", query.Filter{IDs: []job.ID{id}}},
		{"hash", "code_sha256 = @hash", query.Filter{Any: map[query.Field][]string{query.ByHash: {hash}}}},
		{"label", `labels @> '{"user": "42"}'`, query.Filter{Labels: map[string]string{"user": "42"}}},
		{"day", "started_at >= @day AND started_at < @day::timestamptz + interval '1 day'", query.Filter{Since: day, Until: day.AddDate(0, 0, 1)}},
	} {
		viewTime, err := timeIndexedQuery(ctx, db, "SELECT * FROM audit.executions WHERE "+l.where, pgx.NamedArgs{"id": id, "hash": hash, "day": day})
		if err != nil {
			return err
		}
		sql, args := query.ListQuery(l.filter, 100)
		listTime, err := timeIndexedQuery(ctx, db, sql, args)
		if err != nil {
			return err
		}
		report("a million executions, by "+l.by, "audit.executions %.1f ms, audit list %.1f ms", milliseconds(viewTime), milliseconds(listTime))
	}
	return nil
}

// timeIndexedQuery times a query, and fails if its plan scans a large table sequentially.
func timeIndexedQuery(ctx context.Context, db *store.Store, sql string, args pgx.NamedArgs) (time.Duration, error) {
	began := time.Now()
	rows, _ := db.DB().Query(ctx, "EXPLAIN (ANALYZE, TIMING OFF) "+sql, args)
	lines, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if plan := strings.Join(lines, "\n"); seqScan.MatchString(plan) {
		err = fmt.Errorf("%s uses no index:\n%s", sql, plan)
	}
	return time.Since(began), err
}
