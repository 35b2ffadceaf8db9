package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
)

// Holding is a workspace's stay on one worker. Its id is the Workspace of each attempt in it, and the Token of the
// first. Once it has ended, its writes fail with ErrFenced.
type Holding struct {
	ID job.ID
	// Needs is what the workspace's first job fixed.
	Needs Requirements
	// Ready says that the workspace has been open before.
	Ready bool
	// Notices are for the next result.
	Notices []string
	// Root is nil unless there is a snapshot to start from. Sealed is set if that is encrypted.
	Root   []byte
	Packs  []job.ID
	Sealed []byte
}

// ReadHolding returns what a worker needs in order to open a workspace's box.
func (s *Store) ReadHolding(ctx context.Context, id job.ID) (Holding, error) {
	h := Holding{ID: id}
	err := s.pool.QueryRow(ctx, "SELECT * FROM sandtrail.holding_of($1)", id).Scan(nil, &h.Needs, &h.Ready, &h.Notices, &h.Root, &h.Packs, &h.Sealed)
	if errors.Is(err, pgx.ErrNoRows) {
		err = ErrFenced
	}
	return h, err
}

// fenced runs a query that returns whether its holding still lasts.
func (s *Store) fenced(ctx context.Context, sql string, args ...any) error {
	var held bool
	if err := s.pool.QueryRow(ctx, sql, args...).Scan(&held); err != nil || held {
		return err
	}
	return ErrFenced
}

// RouteHolding has a holding take further jobs, and calls from those who are given the certificate and the secret.
// With a nil certificate it takes none.
func (s *Store) RouteHolding(ctx context.Context, id job.ID, certificate []byte, secret string) error {
	return s.fenced(ctx, "SELECT sandtrail.route_holding($1, $2, $3)", id, certificate, secret)
}

// ClearNotices says that a result has carried the holding's Notices.
func (s *Store) ClearNotices(ctx context.Context, holding job.ID) error {
	_, err := s.pool.Exec(ctx, "SELECT sandtrail.clear_notices($1)", holding)
	return err
}

// EndHolding pauses a workspace whose box is gone, or deletes it if it was closed or never opened. notice is for its
// next result. If its files were not saved first, lost says why instead.
func (s *Store) EndHolding(ctx context.Context, id job.ID, notice, lost string) error {
	_, err := s.pool.Exec(ctx, "SELECT sandtrail.end_holding($1, nullif($2, ''), nullif($3, ''))", id, withoutNUL(notice), withoutNUL(lost))
	return err
}

// HoldingState is what Postgres knows of one of a worker's holdings.
type HoldingState struct {
	ID     job.ID
	Closed bool
	// Opening says that its first attempt is running, and HasJobs that any job of its workspace has not ended.
	Opening, HasJobs bool
	// Crowding says that another workspace waits for a place, which the host could give if it held fewer.
	Crowding bool
}

// Holdings lists the holdings of a worker.
func (s *Store) Holdings(ctx context.Context, w Worker) ([]HoldingState, error) {
	rows, _ := s.pool.Query(ctx, "SELECT * FROM sandtrail.holdings_of($1, $2)", w.ID, w.Host)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[HoldingState])
}

// ReportLate stores the connections and security events of processes that an attempt has left in a workspace. The
// error is ErrFenced if the job has been erased, too.
func (s *Store) ReportLate(ctx context.Context, a *Attempt, r Report) error {
	return s.fenced(ctx, "SELECT sandtrail.report_late($1, $2, $3, $4, $5)", a.Workspace, a.ID, a.Number, jsonOrNull(latest(r.Network)), jsonOrNull(r.Security))
}

func jsonOrNull[T Connection | job.SecurityEvent](rows []T) []byte {
	if len(rows) == 0 {
		return nil
	}
	encoded, _ := json.Marshal(rows) // Both types can be encoded.
	return encoded
}

// WaitingProcesses returns a Flow for the first queued process of each workspace that a worker holds.
func (s *Store) WaitingProcesses(ctx context.Context, w Worker) ([]Flow, error) {
	rows, _ := s.pool.Query(ctx, "SELECT * FROM sandtrail.waiting_processes($1, $2)", w.ID, w.Host)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (f Flow, err error) {
		return f, row.Scan(&f.Head, &f.Tenant, &f.Priority)
	})
}

// StartProcess claims the head of one of those flows. It needs no free slot.
func (s *Store) StartProcess(ctx context.Context, worker job.ID, f Flow, token job.ID) (FlowGrant, error) {
	rows, _ := s.pool.Query(ctx, "SELECT * FROM sandtrail.start_process($1, $2, $3)", worker, f.Head, token)
	grants, err := readGrants(rows, []FlowClaim{{f, []job.ID{token}}})
	if err != nil {
		return FlowGrant{}, fmt.Errorf("claim a process: %w", err)
	}
	return grants[0], nil
}
