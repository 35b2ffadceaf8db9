package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
)

// BuildRuntime is the runtime of the jobs that build repositories' environments. Only a worker makes one.
const BuildRuntime = "environment-build"

// Build is a job that makes, or has tried to make, an image of a tenant's.
type Build struct {
	Job job.ID
	// Inputs is equal for builds that would fail alike.
	Inputs, Host string
	// ImageDigest is set once the image is made.
	ImageDigest string
	Running     bool
	// Status and Message are empty until the job has ended.
	Status  job.Status
	Message string
}

const selectBuilds = `SELECT job_id, inputs, host, coalesce(image_digest, ''), running, coalesce(status, ''), coalesce(message, '') FROM sandtrail.build_states `

// Builds returns a tenant's builds that have a key, or that made the image with that digest, newest first.
func (s *Store) Builds(ctx context.Context, tenant, keyOrDigest string) ([]Build, error) {
	rows, _ := s.pool.Query(ctx, selectBuilds+"WHERE tenant = $1 AND (key = $2 OR image_digest = $2) ORDER BY job_id DESC", tenant, keyOrDigest)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Build])
}

// BuildsAmong returns those of some jobs that are builds, and have not been erased.
func (s *Store) BuildsAmong(ctx context.Context, ids []job.ID) ([]Build, error) {
	rows, _ := s.pool.Query(ctx, selectBuilds+"WHERE job_id = ANY ($1)", ids)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Build])
}

// BuildClaim asks to start a build in the slot of the attempt that needs it.
type BuildClaim struct {
	For *Attempt
	// Job is what the record shows. It gets the actor and the labels of For's.
	Job job.Job
	// Token is as that of a Claim.
	Token       job.ID
	Key, Inputs string
	// Seen has the builds with that Key that are of no use.
	Seen []job.ID
	// ImageDigest is the image that the build starts from.
	ImageDigest string
}

// StartBuild submits a build and starts it. It returns nil if there is one with the key that the claim has not seen.
func (s *Store) StartBuild(ctx context.Context, c BuildClaim) (a *Attempt, err error) {
	tenant := c.For.Tenant
	err = pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		var (
			first  bool
			origin = Origin{Tenant: tenant}
			next   = part{store: s, external: map[string]bool{}}
		)
		err := tx.QueryRow(ctx, "SELECT sandtrail.lock_build($1, $2, $3), actor, key_id, labels FROM sandtrail.origin_of($4)",
			tenant, c.Key, append([]job.ID{}, c.Seen...), c.For.ID).
			Scan(&first, &origin.Actor, &origin.KeyID, &c.Job.Labels)
		if err != nil || !first {
			return err
		} else if err := next.add(Submission{Job: c.Job}, origin, 0, func() ([]byte, error) { return newestSecretKey(ctx, tx) }); err != nil {
			return err
		}
		accepted, err := next.send(ctx, tx, origin, nil)
		if code(err) == "ST002" {
			return ErrQueueFull
		} else if err != nil {
			return err
		}
		rows, _ := tx.Query(ctx, "SELECT * FROM sandtrail.start_build($1, $2, $3, $4, $5, $6, $7, $8)",
			c.For.ID, c.For.token, accepted[0].ID, c.Token, c.Key, c.Inputs, c.ImageDigest, c.Job.Limits)
		grants, err := readGrants(rows, []FlowClaim{{Flow{FlowID: FlowID{Tenant: tenant, Priority: c.For.Priority}}, []job.ID{c.Token}}})
		if err != nil {
			return err
		} else if len(grants[0].Started) == 0 {
			return ErrFenced
		}
		a = grants[0].Started[0]
		return nil
	})
	if errors.Is(err, pgx.ErrNoRows) {
		err = ErrFenced
	}
	if err != nil {
		return nil, fmt.Errorf("start a build: %w", err)
	}
	return a, nil
}

// FinishBuild commits the image that a build's attempt has made.
func (s *Store) FinishBuild(ctx context.Context, a *Attempt, imageDigest string) error {
	return s.fenced(ctx, "SELECT sandtrail.finish_build($1, $2, $3)", a.ID, a.token, imageDigest)
}
