package store

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// AnyTenant names the caps of the tenants that have none of their own.
const AnyTenant = "*"

// Caps bound a tenant's jobs across the fleet. Nil is no cap.
type Caps struct {
	MaxRunning *int32 `json:"max_running"`
	MaxQueued  *int32 `json:"max_queued"`
}

// Tenant is the caps that hold for a tenant, and its jobs that count against them.
type Tenant struct {
	Name string `json:"name"`
	Caps
	// Own is false if the caps are those of AnyTenant.
	Own     bool  `json:"own_caps"`
	Running int64 `json:"running"`
	Queued  int64 `json:"queued"`
	// Weight is the tenant's share of the slots, against those of the others that have jobs of the same priority queued.
	Weight int32 `json:"weight"`
	// SnapshotBytes is what its snapshots take in the content store.
	SnapshotBytes int64 `json:"snapshot_bytes"`
	SnapshotQuota int64 `json:"snapshot_quota_bytes"`
	// RequiresVM says that all of its jobs run in microVMs, whatever they ask for.
	RequiresVM bool `json:"requires_vm"`
}

// Tenants lists AnyTenant, and then the tenants that have settings of their own, workspaces, or jobs that have not ended.
func (s *Store) Tenants(ctx context.Context) ([]Tenant, error) {
	rows, _ := s.pool.Query(ctx, `
		SELECT t.name, caps.max_running, caps.max_queued, coalesce(caps.name = t.name, false), running, queued,
			coalesce((SELECT weight FROM sandtrail.weights WHERE tenant IN (t.name, '*') ORDER BY tenant = '*' LIMIT 1), 1),
			sandtrail.snapshot_usage(t.name), sandtrail.snapshot_quota(t.name), sandtrail.requires_vm(t.name)
		FROM (SELECT name, sum(running)::bigint AS running, sum(queued)::bigint AS queued FROM (
			SELECT tenant COLLATE "default" AS name, count(worker) AS running, count(*) - count(worker) AS queued
			FROM sandtrail.live GROUP BY tenant
			UNION ALL SELECT name, 0, 0 FROM sandtrail.tenants
			UNION ALL SELECT tenant, 0, 0 FROM sandtrail.weights
			UNION ALL SELECT tenant, 0, 0 FROM sandtrail.snapshot_quotas
			UNION ALL SELECT tenant, 0, 0 FROM sandtrail.isolations
			UNION ALL SELECT tenant COLLATE "default", 0, 0 FROM sandtrail.workspaces
			UNION ALL SELECT '*', 0, 0) AS named GROUP BY name) AS t
		LEFT JOIN LATERAL (SELECT * FROM sandtrail.tenants WHERE name IN (t.name, '*') ORDER BY name = '*' LIMIT 1) AS caps ON true
		ORDER BY t.name <> '*', t.name`)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Tenant])
}

// MaxQueued returns the cap on a tenant's queued jobs, and whether it has one.
func (s *Store) MaxQueued(ctx context.Context, tenant string) (limit int32, capped bool, err error) {
	err = s.pool.QueryRow(ctx, `
		SELECT coalesce(cap, 0), cap IS NOT NULL
		FROM (SELECT (SELECT max_queued FROM sandtrail.tenants WHERE name IN ($1, '*') ORDER BY name = '*' LIMIT 1) AS cap) AS tenant`,
		tenant).Scan(&limit, &capped)
	return limit, capped, err
}

// SetCaps replaces a tenant's caps. They apply from the next start or submission on, and end no job.
func (s *Store) SetCaps(ctx context.Context, tenant string, caps Caps) error {
	return s.change(ctx, "SELECT sandtrail.set_tenant($1, $2, $3)", tenant, caps.MaxRunning, caps.MaxQueued)
}

// SetWeight sets a tenant's share of the slots, from each worker's next listing of the queue on. The weight of AnyTenant
// applies to the tenants without their own.
func (s *Store) SetWeight(ctx context.Context, tenant string, weight int32) error {
	return s.change(ctx, "SELECT sandtrail.set_weight($1, $2)", tenant, weight)
}

// RequireVM sets whether the jobs of a tenant that start from now on must run in microVMs.
// Jobs that were queued while it was required keep their microVM.
func (s *Store) RequireVM(ctx context.Context, tenant string, required bool) error {
	return s.change(ctx, "SELECT sandtrail.set_isolation($1, $2)", tenant, required)
}

// UnsetCaps removes all of a tenant's own settings, and reports whether it had any.
func (s *Store) UnsetCaps(ctx context.Context, tenant string) (had bool, err error) {
	err = s.administer(ctx, func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, `SELECT true = ANY (ARRAY[
			sandtrail.set_isolation($1, NULL), sandtrail.unset_tenant($1), sandtrail.set_snapshot_quota($1, NULL)])`, tenant).Scan(&had)
	})
	return had, err
}
