package store

import (
	"context"
	"encoding/json"

	"github.com/sandtrail/sandtrail/job"
)

// RecordCheckouts commits what an attempt has checked out, and its environment unless that is nil. prepared is nil outside
// a workspace, and otherwise becomes the Prepared of its Needs. It can be called again after an error.
func (s *Store) RecordCheckouts(ctx context.Context, a *Attempt, repos []job.Checkout, environment *job.EnvironmentResult, prepared json.RawMessage) error {
	return s.fenced(ctx, "SELECT sandtrail.record_checkout($1, $2, $3, $4, $5)", a.ID, a.token, repos, environment, prepared)
}

// RerunImage returns the image of the job that an attempt runs again, or "" if it is no rerun.
func (s *Store) RerunImage(ctx context.Context, a *Attempt) (digest string, err error) {
	err = s.pool.QueryRow(ctx, "SELECT coalesce(sandtrail.rerun_image($1), '')", a.ID).Scan(&digest)
	return digest, err
}

// ErasedAmong returns those of some jobs that have been erased or purged.
func (s *Store) ErasedAmong(ctx context.Context, ids []job.ID) (erased []job.ID, err error) {
	err = s.pool.QueryRow(ctx, "SELECT sandtrail.erased_among($1)", ids).Scan(&erased)
	return erased, err
}
