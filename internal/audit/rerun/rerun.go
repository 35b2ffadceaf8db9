// Package rerun runs a stored job again on the same image, and compares the two outcomes.
package rerun

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/internal/audit"
	"github.com/sandtrail/sandtrail/internal/audit/access"
	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/queue"
	"github.com/sandtrail/sandtrail/store"
)

const (
	pollInterval  = 100 * time.Millisecond
	cancelTimeout = 5 * time.Second
	// selectAvailableWorkers finds the workers that are accepting jobs now.
	selectAvailableWorkers = "SELECT id, host FROM sandtrail.workers WHERE slots > 0 AND pause IS NULL AND lease_until > now()"
)

var errNoWorker = audit.Refuse("no worker is taking jobs")

// Comparison reports how a rerun differs from the original job.
type Comparison struct {
	Original    job.ID       `json:"original"`
	Rerun       job.ID       `json:"rerun"`
	ImageDigest string       `json:"image_digest"`
	Identical   bool         `json:"identical"`
	Differences []Difference `json:"differences"`
}

// Run runs a stored job again on its image, as a new job of its tenant, and compares the outcomes.
// If it gives up waiting, it cancels the new job.
func Run(ctx context.Context, db *store.Store, q *queue.Queue, id job.ID, by access.Reader, secrets map[string]string) (Comparison, error) {
	original, err := query.Result(ctx, db, id)
	if err == nil {
		err = access.Record(ctx, db, by, id, access.Rerun)
	}
	if err != nil {
		return Comparison{}, err
	}
	c := Comparison{Original: id, ImageDigest: original.ImageDigest}
	if c.Rerun, err = submitAgain(ctx, db, q, original, by, secrets); err != nil {
		return c, fmt.Errorf("job %s cannot be run again: %w", id, err)
	}
	again, err := waitForRerun(ctx, db, c.Rerun)
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
		defer cancel()
		_, cancelErr := db.Cancel(ctx, by.Actor, []job.ID{c.Rerun})
		q.Wake(ctx, queue.Cancels)
		return c, fmt.Errorf("job %s cannot be run again on the image %s: %w", id, c.ImageDigest, errors.Join(err, cancelErr))
	}
	if again.Status == job.Rejected || again.Status == job.Error || again.Status == job.Cancelled {
		return c, audit.Refuse("job %s cannot be run again: its rerun %s ended as %s: %s", id, c.Rerun, again.Status, again.Message)
	}
	c.Differences, err = compare(ctx, db, original, again)
	c.Identical = len(c.Differences) == 0
	return c, err
}

func submitAgain(ctx context.Context, db *store.Store, q *queue.Queue, original job.Result, by access.Reader, secrets map[string]string) (job.ID, error) {
	if err := checkRerunnable(original); err != nil {
		return job.ID{}, err
	}
	j, tenant, err := db.StoredWithBlobs(ctx, original.ID)
	if err == nil {
		j, err = prepareRerun(j, original, secrets)
	}
	if err != nil {
		return job.ID{}, err
	}
	var available bool
	if err := db.DB().QueryRow(ctx, "SELECT EXISTS ("+selectAvailableWorkers+")").Scan(&available); err != nil {
		return job.ID{}, err
	} else if !available {
		return job.ID{}, errNoWorker
	}
	if original.Environment != nil && original.Environment.ImageDigest != "" {
		original.ImageDigest = "" // It is no runtime's image. The worker finds it by RerunOf, once it has the repository.
	}
	accepted, err := db.Submit(ctx, store.Origin{Tenant: tenant, Actor: by.Actor, KeyID: by.KeyID}, func(yield func(store.Submission, error) bool) {
		yield(store.Submission{Job: j, RerunOf: original.ID, ImageDigest: original.ImageDigest, CheckerImageDigest: original.CheckerImageDigest}, nil)
	})
	if err != nil {
		return job.ID{}, err
	}
	_ = q.Enqueue(ctx, accepted[0].ID, accepted[0].Priority) // Workers also find queued jobs in Postgres.
	return accepted[0].ID, nil
}

// waitForRerun waits for a job's result. It fails once every available worker has declined the job, which would
// otherwise wait forever.
func waitForRerun(ctx context.Context, db *store.Store, id job.ID) (job.Result, error) {
	for ; ; time.Sleep(pollInterval) {
		var (
			live, stuck bool
			reasons     []string
		)
		err := db.DB().QueryRow(ctx, `
			SELECT count(l.job_id) > 0, coalesce(bool_and(l.worker IS NULL AND (w.id IS NULL OR o.worker IS NOT NULL)), false),
				array_agg(DISTINCT 'the worker on ' || w.host || ' says that ' || o.reason) FILTER (WHERE o.reason IS NOT NULL)
			FROM sandtrail.live l LEFT JOIN (`+selectAvailableWorkers+`) AS w ON true
			LEFT JOIN sandtrail.offers o ON o.worker = w.id AND o.class = l.class AND o.answer = 'pass' AND strpos(o.reason, $2) = 0
			WHERE l.job_id = $1`, id, store.Pulling).Scan(&live, &stuck, &reasons)
		switch {
		case err != nil:
			return job.Result{}, err
		case !live:
			return query.Result(ctx, db, id)
		case stuck && len(reasons) == 0:
			return job.Result{}, errNoWorker
		case stuck:
			return job.Result{}, audit.Refuse("%s", strings.Join(reasons, "; "))
		}
	}
}
