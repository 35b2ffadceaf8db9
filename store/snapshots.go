package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sandtrail/sandtrail/job"
)

var (
	// ErrNoSnapshot says that the tenant keeps no snapshot with that id.
	ErrNoSnapshot = errors.New("no such snapshot")
	// ErrQuota says that the tenant's snapshots take more room than they may.
	ErrQuota = errors.New("no further snapshot can be kept")
)

const selectSnapshots = `
	SELECT id, name, taken_at AT TIME ZONE 'UTC', files, bytes, encrypted, settings->'labels',
		(SELECT nullif(notices, '{}') FROM sandtrail.workspaces w WHERE w.tenant = s.tenant AND w.name = $2)
	FROM sandtrail.kept_snapshots s
	WHERE tenant = $1 COLLATE "C"`

// Snapshots lists the snapshots that a tenant keeps, oldest first.
func (s *Store) Snapshots(ctx context.Context, tenant string) ([]job.Snapshot, error) {
	rows, _ := s.pool.Query(ctx, selectSnapshots+" ORDER BY id", tenant, "")
	return pgx.CollectRows(rows, pgx.RowToStructByPos[job.Snapshot])
}

// KeepSnapshot keeps a workspace's latest snapshot until it is deleted. The error is ErrNoSnapshot if it has none yet.
func (s *Store) KeepSnapshot(ctx context.Context, by Origin, name string) (job.Snapshot, error) {
	id, kept := job.NewID(), false
	err := s.pool.QueryRow(ctx, "SELECT sandtrail.keep_snapshot($1, $2, $3, $4)", by.Tenant, name, by.Actor, id).Scan(&kept)
	if refusal, _ := errors.AsType[*pgconn.PgError](err); code(err) == "ST003" {
		return job.Snapshot{}, fmt.Errorf("%w: %s", ErrQuota, refusal.Message)
	} else if err != nil || !kept {
		return job.Snapshot{}, cmp.Or(err, ErrNoSnapshot)
	}
	rows, _ := s.pool.Query(ctx, selectSnapshots+" AND id = $3", by.Tenant, name, id)
	return pgx.CollectOneRow(rows, pgx.RowToStructByPos[job.Snapshot])
}

// SnapshotSettings returns a job with the fields that were fixed for the workspace of a kept snapshot.
func (s *Store) SnapshotSettings(ctx context.Context, tenant string, id job.ID) (job.Job, error) {
	var fixed struct {
		Requirements
		Labels map[string]string `json:"labels"`
	}
	err := s.pool.QueryRow(ctx, `SELECT settings FROM sandtrail.kept_snapshots WHERE tenant = $1 COLLATE "C" AND id = $2`, tenant, id).Scan(&fixed)
	if errors.Is(err, pgx.ErrNoRows) {
		err = fmt.Errorf("%w: %s", ErrNoSnapshot, id)
	}
	return job.Job{
		Runtime: fixed.Runtime, Image: fixed.Image, Packages: fixed.Packages, Mounts: fixed.Mounts, Network: fixed.Network, Limits: fixed.Limits, Labels: fixed.Labels,
		User: fixed.User,
	}, err
}

// DeleteSnapshot deletes a kept snapshot. The workspaces that started from it lose nothing.
func (s *Store) DeleteSnapshot(ctx context.Context, by Origin, id job.ID) error {
	var found bool
	if err := s.pool.QueryRow(ctx, "SELECT sandtrail.delete_snapshot($1, $2, $3)", by.Tenant, id, by.Actor).Scan(&found); err != nil || found {
		return err
	}
	return fmt.Errorf("%w: %s", ErrNoSnapshot, id)
}

// SetSnapshotQuota bounds the bytes that a tenant's snapshots take in the content store. That of AnyTenant holds for
// those without their own.
func (s *Store) SetSnapshotQuota(ctx context.Context, tenant string, quota job.Size) error {
	return s.change(ctx, "SELECT sandtrail.set_snapshot_quota($1, $2)", tenant, int64(quota))
}
