package store

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
)

// FlowID names a Flow.
type FlowID struct {
	Tenant   string
	Priority job.Priority
	// Key orders the flows of a tenant and priority.
	Key int64
}

// Flow is the queued jobs of one tenant, priority and batch that have the same Requirements. A worker
// chooses among flows, and takes each flow's jobs oldest first.
type Flow struct {
	FlowID
	Batch job.ID
	// Head is the id from which a claim looks for the flow's jobs.
	Head job.ID
	// Weight is the tenant's.
	Weight int
	// InWorkspace says that the jobs run one at a time, in a workspace.
	InWorkspace bool
	State       FlowState

	class []byte
}

// FlowState is what a worker can expect of a claim on a flow.
type FlowState string

// The states that a listing gives.
const (
	// FlowReady says that the worker has admitted the flow's jobs.
	FlowReady FlowState = "ready"
	// FlowUnknown says that the worker has yet to decide on them, or will reject them.
	FlowUnknown FlowState = "unknown"
	// FlowCapped says that the tenant runs as many jobs as it may.
	FlowCapped FlowState = "capped"
	// FlowBlocked says that the worker has passed the jobs, or that their workspace is not free for it.
	FlowBlocked FlowState = "blocked"
)

// The further states that only a claim gives.
const (
	// FlowEmpty says that the flow has no further job.
	FlowEmpty FlowState = "empty"
	// FlowHostFull says that the host has no room for the flow's next job.
	FlowHostFull FlowState = "full"
	// FlowBusy says that another claim holds the tenant's cap, for a moment.
	FlowBusy FlowState = "busy"
)

// ListFlows returns the first flows of each tenant and priority, in order, and at most limit of each.
func (s *Store) ListFlows(ctx context.Context, w Worker, limit int) ([]Flow, error) {
	return s.listFlows(ctx, w, "", -1, math.MinInt64, limit, false)
}

// ListFlowsAfter returns, in order, at most limit of the flows that follow one, within its tenant and priority.
func (s *Store) ListFlowsAfter(ctx context.Context, w Worker, after FlowID, limit int) ([]Flow, error) {
	return s.listFlows(ctx, w, after.Tenant, rank(after.Priority), after.Key, limit, true)
}

func (s *Store) listFlows(ctx context.Context, w Worker, tenant string, rank int, key int64, limit int, only bool) ([]Flow, error) {
	rows, _ := s.pool.Query(ctx, "SELECT * FROM sandtrail.list_flows($1, $2, $3, $4, $5, $6, $7)", w.ID, w.Host, tenant, rank, key, limit, only)
	flows, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (f Flow, err error) {
		err = row.Scan(&f.Tenant, &f.Priority, &f.Key, nullable{&f.Batch}, &f.class, &f.InWorkspace, nullable{&f.Head}, &f.Weight, &f.State)
		return f, err
	})
	if err != nil {
		return nil, fmt.Errorf("list the queued jobs: %w", err)
	}
	return flows, nil
}

// RejectUnrunnable rejects up to limit of the jobs that every live worker has passed for the whole of wait.
func (s *Store) RejectUnrunnable(ctx context.Context, wait time.Duration, limit int) ([]Change, error) {
	return s.changes(ctx, "SELECT * FROM sandtrail.reject_unrunnable($1, $2)", wait, limit)
}
