package store

import (
	"context"
	"fmt"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

// Status is the whole fleet at one moment.
type Status struct {
	Hosts []Host `json:"hosts"`
	// Queues has every priority, highest first.
	Queues []Queue `json:"queues"`
	// Unsealed counts the events that are not yet in the ledger, and SealingLag is the oldest one's age.
	Unsealed   int64   `json:"unsealed_events"`
	SealingLag float64 `json:"sealing_lag_seconds"`
}

// Host is the workers that share a name, and so a set of limits.
type Host struct {
	Name string `json:"name"`
	// Slots and Memory are the limits that hold. They are zero if no live worker runs jobs.
	Slots      int           `json:"slots"`
	Running    int           `json:"running"`
	Workspaces int           `json:"workspaces"`
	Memory     int64         `json:"memory_budget_bytes"`
	MemoryUsed int64         `json:"memory_used_bytes"`
	Workers    []WorkerState `json:"workers"`
}

// WorkerState is one worker process.
type WorkerState struct {
	ID        job.ID    `json:"id"`
	Backend   string    `json:"backend"`
	Version   string    `json:"version"`
	StartedAt time.Time `json:"started_at"`
	Slots     int       `json:"slots"`
	// Alive is false from the end of its lease until another worker has taken its jobs.
	Alive bool `json:"alive"`
	// Pause is why it takes no jobs just now, if it does not.
	Pause string `json:"pause,omitempty"`
}

// Queue is the jobs of one priority that wait.
type Queue struct {
	Priority job.Priority `json:"priority"`
	Depth    int64        `json:"depth"`
	// Age is how long ago the oldest was submitted.
	Age float64 `json:"oldest_seconds"`
}

// oldestAge is the age of the job whose id a subquery has named first.
const oldestAge = "(SELECT extract(epoch FROM now() - submitted_at) FROM sandtrail.jobs WHERE id = first::uuid)"

// Status takes time in proportion to the jobs that have not ended.
func (s *Store) Status(ctx context.Context) (Status, error) {
	var status Status
	err := s.pool.QueryRow(ctx, `
		SELECT (
			SELECT coalesce(json_agg(h ORDER BY name), '[]') FROM (
				SELECT host AS name,
					coalesce(min(slots) FILTER (WHERE slots > 0 AND lease_until > now()), 0) AS slots,
					coalesce(min(memory) FILTER (WHERE slots > 0 AND lease_until > now()), 0) AS memory_budget_bytes,
					(SELECT count(*) FROM sandtrail.live WHERE host = w.host AND worker IS NOT NULL AND extra_slots >= 0) AS running,
					(SELECT count(*) FROM sandtrail.workspaces WHERE host = w.host AND worker IS NOT NULL) AS workspaces,
					(SELECT coalesce(sum(memory), 0) FROM sandtrail.live WHERE host = w.host AND worker IS NOT NULL) +
					(SELECT coalesce(sum(memory), 0) FROM sandtrail.workspaces WHERE host = w.host AND worker IS NOT NULL) AS memory_used_bytes,
					json_agg(json_build_object('id', id, 'backend', backend, 'version', version, 'slots', slots,
						'started_at', to_char(started_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'),
						'alive', lease_until > now(), 'pause', pause) ORDER BY id) AS workers
				FROM sandtrail.workers w GROUP BY host) AS h
		), (
			SELECT json_agg(json_build_object('priority', priority, 'depth', depth, 'oldest_seconds', `+oldestAge+`) ORDER BY place)
			FROM unnest('{high,normal,low}'::text[]) WITH ORDINALITY AS p(priority, place)
			LEFT JOIN (SELECT rank, count(*) AS depth, min(job_id::text COLLATE "C") AS first
				FROM sandtrail.live WHERE worker IS NULL GROUP BY rank) AS q ON rank = place - 1
		), (
			SELECT count(*) FROM sandtrail.unsealed
		), coalesce((
			SELECT extract(epoch FROM now() - occurred_at) FROM sandtrail.events WHERE id = (SELECT min(event_id) FROM sandtrail.unsealed)
		), 0)`).Scan(&status.Hosts, &status.Queues, &status.Unsealed, &status.SealingLag)
	if err != nil {
		return status, fmt.Errorf("read the fleet's status: %w", err)
	}
	return status, nil
}
