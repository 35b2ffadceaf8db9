package store

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
)

// Worker is what a worker process tells the fleet about itself.
type Worker struct {
	ID                     job.ID
	Host, Backend, Version string
	// Slots and Memory are the host's limits. The lowest among its live workers hold.
	Slots    int
	Memory   job.Size
	Runtimes []string
	// Pause is why the worker takes no jobs just now, if it does not.
	Pause string
	// Strays are the Tokens of an earlier reply that the worker knows nothing of. Their attempts are recorded as lost.
	Strays []job.ID
}

// HeartbeatReply is the answer to a heartbeat.
type HeartbeatReply struct {
	// Since is when the worker registered. It changes if its lease ran out and its jobs were taken away.
	Since time.Time
	// Room says that the host has a free slot, and Parked that some job is queued.
	Room, Parked bool
	// Cancelled lists the worker's jobs that it should kill.
	Cancelled []job.ID
	// Tokens are those of the attempts that, according to Postgres, this worker is running.
	Tokens []job.ID
}

// Heartbeat registers a worker, or renews its lease.
func (s *Store) Heartbeat(ctx context.Context, w Worker, lease time.Duration) (HeartbeatReply, error) {
	var p HeartbeatReply
	err := s.leases.QueryRow(ctx, "SELECT * FROM sandtrail.heartbeat($1, $2, $3, $4, $5, $6, $7, nullif($8, ''), $9, $10)",
		w.ID, w.Host, w.Backend, w.Version, w.Slots, int64(w.Memory), w.Runtimes, w.Pause, lease, w.Strays,
	).Scan(&p.Since, &p.Room, &p.Parked, &p.Cancelled, &p.Tokens)
	if err != nil {
		return p, fmt.Errorf("renew the lease: %w", err)
	}
	return p, nil
}

// Reap records as lost the attempts of workers whose lease has run out, and returns their jobs.
func (s *Store) Reap(ctx context.Context) ([]Change, error) { return s.Leave(ctx, job.ID{}) }

// TerminateStalled ends this role's connections that have been stuck for longer than age in the middle of a
// claim or a report, and returns their number. A worker that froze or was cut off there holds its host's lock.
func (s *Store) TerminateStalled(ctx context.Context, age time.Duration) (ended int, err error) {
	err = s.pool.QueryRow(ctx, `
		SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
		WHERE datname = current_database() AND usename = current_user AND wait_event_type = 'Client'
			AND xact_start IS NOT NULL AND state_change < now() - $1::interval
			AND query ~ '^SELECT (\* FROM )?sandtrail\.(claim|report|heartbeat|start_jobs|finish_jobs|recover_claims|set_extra_slots|start_process|route_holding|end_holding|commit_snapshot)\('`, age).Scan(&ended)
	return ended, err
}

// Leave ends a worker's lease at once. None of its programs may be alive.
func (s *Store) Leave(ctx context.Context, worker job.ID) ([]Change, error) {
	return s.changes(ctx, "SELECT * FROM sandtrail.reap($1)", orNull(worker))
}

// Workers returns the ids of the workers that have not left or been reaped.
func (s *Store) Workers(ctx context.Context) ([]string, error) {
	rows, _ := s.pool.Query(ctx, "SELECT id::text FROM sandtrail.workers")
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// KnowsRuntime reports whether any worker of the fleet has ever had the runtime.
func (s *Store) KnowsRuntime(ctx context.Context, name string) (known bool, err error) {
	err = s.pool.QueryRow(ctx, "SELECT EXISTS (SELECT FROM sandtrail.runtimes WHERE name = $1)", name).Scan(&known)
	return known, err
}

// Undelivered returns, oldest first, jobs past an age and an id for which Redis should hold a task.
func (s *Store) Undelivered(ctx context.Context, priority job.Priority, after job.ID, age time.Duration, limit int) ([]job.ID, error) {
	rows, _ := s.pool.Query(ctx, `
		SELECT job_id FROM (
			SELECT job_id FROM sandtrail.live WHERE worker IS NULL AND NOT parked AND rank = $1 AND job_id > $2
			ORDER BY rank, job_id LIMIT $4) AS oldest
		WHERE (SELECT submitted_at FROM sandtrail.jobs WHERE id = job_id) < now() - $3::interval`,
		pgx.QueryExecModeCacheDescribe, rank(priority), after, age, limit)
	return pgx.CollectRows(rows, pgx.RowTo[job.ID])
}

// Park lets Claim take queued jobs without a task.
func (s *Store) Park(ctx context.Context, ids []job.ID) error {
	_, err := s.ParkQueued(ctx, ids)
	return err
}

// ParkQueued is Park that also reports whether any of the jobs was still queued with a task.
func (s *Store) ParkQueued(ctx context.Context, ids []job.ID) (found bool, err error) {
	err = s.pool.QueryRow(ctx, "SELECT sandtrail.park($1)", appendIDs(nil, ids...)).Scan(&found)
	return found, err
}

func rank(priority job.Priority) int {
	switch priority {
	case job.Normal:
		return 1
	case job.Low:
		return 2
	default:
		return 0
	}
}
