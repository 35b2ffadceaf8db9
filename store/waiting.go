package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
)

// Wait is queued jobs that are alike, and why they are not running.
type Wait struct {
	Tenant   string       `json:"tenant"`
	Priority job.Priority `json:"priority"`
	Runtime  string       `json:"runtime"`
	Reason   string       `json:"reason"`
	Jobs     int64        `json:"jobs"`
	// Oldest is the first of them, and Age how long ago it was submitted.
	Oldest job.ID  `json:"oldest"`
	Age    float64 `json:"oldest_seconds"`
}

// class is the queued jobs of one tenant and priority that ask the same of a worker.
type class struct {
	Wait
	cap     *int
	running int
	offers  map[job.ID]Admission
	// For jobs in a workspace: the worker that holds it, if it is open, and whether another job runs in it.
	inWorkspace, busy bool
	holder            job.ID
}

// Waiting says why each queued job is not running on one of the hosts, highest priority first.
func (s *Store) Waiting(ctx context.Context, hosts []Host) ([]Wait, error) {
	rows, _ := s.pool.Query(ctx, `
		SELECT tenant, ('{high,normal,low}'::text[])[rank + 1], coalesce(needs::json->>'runtime', ''), jobs, first::uuid, `+oldestAge+`,
			(SELECT max_running FROM sandtrail.tenants WHERE name IN (c.tenant COLLATE "default", '*') ORDER BY name = '*' LIMIT 1),
			(SELECT count(*) FROM sandtrail.live WHERE worker IS NOT NULL AND extra_slots >= 0 AND tenant = c.tenant),
			(SELECT json_object_agg(worker, json_build_object('Answer', answer, 'Reason', reason, 'Memory', nullif(memory, 0) || 'B',
					'MaxWorkspaces', max_workspaces))
				FROM sandtrail.offers WHERE class = c.class),
			workspace IS NOT NULL,
			EXISTS (SELECT FROM sandtrail.live WHERE worker IS NOT NULL AND extra_slots >= 0 AND tenant = c.tenant AND workspace = c.workspace),
			(SELECT worker FROM sandtrail.workspaces WHERE tenant = c.tenant AND name = c.workspace)
		FROM (SELECT tenant, rank, class, needs, workspace, count(*) AS jobs, min(job_id::text COLLATE "C") AS first
			FROM sandtrail.live WHERE worker IS NULL GROUP BY tenant, rank, class, needs, workspace) AS c
		ORDER BY rank, first`)
	classes, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (c class, err error) {
		err = row.Scan(&c.Tenant, &c.Priority, &c.Runtime, &c.Jobs, &c.Oldest, &c.Age, &c.cap, &c.running, &c.offers,
			&c.inWorkspace, &c.busy, nullable{&c.holder})
		return c, err
	})
	if err != nil {
		return nil, fmt.Errorf("read the waiting jobs: %w", err)
	}
	waits, places := []Wait{}, map[Wait]int{}
	for _, c := range classes {
		c.Reason = c.explain(hosts)
		kind := Wait{Tenant: c.Tenant, Priority: c.Priority, Runtime: c.Runtime, Reason: c.Reason}
		if place, listed := places[kind]; listed {
			waits[place].Jobs += c.Jobs
		} else {
			places[kind], waits = len(waits), append(waits, c.Wait)
		}
	}
	return waits, nil
}

func (c class) explain(hosts []Host) string {
	if c.cap != nil && c.running >= *c.cap {
		return fmt.Sprintf("the tenant is at its cap of %d running", *c.cap)
	}
	if c.busy {
		return "another job is running in its workspace"
	}
	hostsByObstacle := map[string][]string{}
	for _, h := range hosts {
		for _, w := range h.Workers {
			if !w.Alive || w.Slots == 0 || (!c.holder.IsZero() && c.holder != w.ID) {
				continue
			}
			obstacle := c.obstacle(h, w)
			if obstacle == "" {
				return "in line"
			}
			hostsByObstacle[obstacle] = append(hostsByObstacle[obstacle], h.Name)
		}
	}
	if len(hostsByObstacle) == 0 {
		return "no live worker runs jobs"
	}
	var parts []string
	for _, obstacle := range slices.Sorted(maps.Keys(hostsByObstacle)) {
		const mostNamed = 3
		names := slices.Compact(hostsByObstacle[obstacle])
		if len(names) > mostNamed {
			names = []string{fmt.Sprint(len(names), " hosts")}
		}
		parts = append(parts, strings.Join(names, ", ")+": "+obstacle)
	}
	return strings.Join(parts, "; ")
}

// obstacle follows sandtrail.choose, but names what will last before what will pass.
func (c class) obstacle(h Host, w WorkerState) string {
	offer, opens := c.offers[w.ID], c.inWorkspace && c.holder.IsZero()
	if c.inWorkspace && !opens {
		offer.Memory = 0 // The workspace has it already.
	}
	switch {
	case w.Pause != "":
		return w.Pause
	case offer.Answer == Pass:
		return offer.Reason
	case opens && offer.Answer == Run && h.Workspaces >= offer.MaxWorkspaces:
		return "it holds as many workspaces as it may"
	case int64(offer.Memory) > h.Memory:
		return fmt.Sprintf("the job needs %v of memory and the host's budget is %v", offer.Memory, job.Size(h.Memory))
	case h.Running >= h.Slots:
		return "every slot is in use"
	case int64(offer.Memory) > h.Memory-h.MemoryUsed:
		return "too little of the memory budget is free"
	}
	return ""
}
