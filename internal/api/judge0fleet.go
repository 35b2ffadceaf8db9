package api

import (
	"context"
	"net/http"
	"slices"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// judge0Queue describes the whole fleet as one of Judge0's queues. A Judge0 worker runs one submission at a time, so
// each slot counts as a worker.
type judge0Queue struct {
	Name      string `json:"queue"`
	Size      int64  `json:"size"`
	Available int    `json:"available"`
	Idle      int    `json:"idle"`
	Working   int    `json:"working"`
	Paused    int    `json:"paused"`
}

// judge0System describes what the fleet has for jobs, where Judge0 describes its one machine. Judge0's values are strings.
type judge0System struct {
	Hosts  int      `json:"Hosts,string"`
	Slots  int      `json:"CPU(s),string" doc:"The fleet's slots"`
	Memory job.Size `json:"Mem" doc:"The sum of the hosts' memory budgets"`
}

// judge0FleetRoutes need the scope admin, as /v1/fleet does, because their counts include every tenant's jobs.
func (s *Server) judge0FleetRoutes() {
	handle(s, route{pattern: "POST /judge0/authorize", id: "judge0-authorize", summary: "Check that a key may see the fleet", scopes: scopeAdmin}, judge0KeyAccepted)
	handleJSON(s, route{pattern: "GET /judge0/workers", id: "judge0-workers", summary: "Count the fleet's slots and waiting jobs", scopes: scopeAdmin},
		func(ctx context.Context, _ *call, _ *Judge0Params) ([]judge0Queue, error) {
			status, err := s.Store.Status(ctx)
			return []judge0Queue{judge0QueueOf(status)}, err
		})
	handleJSON(s, route{pattern: "GET /judge0/system_info", id: "judge0-system_info", summary: "Describe the fleet's capacity", scopes: scopeAdmin},
		func(ctx context.Context, _ *call, _ *Judge0Params) (system judge0System, err error) {
			status, err := s.Store.Status(ctx)
			for _, host := range status.Hosts {
				if host.Slots > 0 {
					system.Hosts++
					system.Slots += host.Slots
					system.Memory += job.Size(host.Memory)
				}
			}
			return system, err
		})
}

// judge0KeyAccepted has nothing left to check, since a request reaches a route only with a key that has its scopes.
func judge0KeyAccepted(_ context.Context, c *call, _ *Judge0Params) error {
	c.WriteHeader(http.StatusOK)
	return nil
}

func judge0QueueOf(status store.Status) judge0Queue {
	q := judge0Queue{Name: "default"}
	for _, queue := range status.Queues {
		q.Size += queue.Depth
	}
	for _, host := range status.Hosts {
		q.Available += host.Slots
		q.Working += host.Running
		free := max(host.Slots-host.Running, 0)
		if slices.ContainsFunc(host.Workers, func(w store.WorkerState) bool { return w.Alive && w.Slots > 0 && w.Pause == "" }) {
			q.Idle += free
		} else {
			q.Paused += free
		}
	}
	return q
}
