package query

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/sandtrail/sandtrail/internal/audit"
	"github.com/sandtrail/sandtrail/internal/audit/access"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// Replay says which part of a job's recording to play.
type Replay struct {
	Job job.ID
	// Attempt is 0 for the last.
	Attempt int
	// Input chooses what the process was sent, and not what it wrote.
	Input bool
}

// Recording is a replay's events, with the state of its job.
type Recording struct {
	Status job.Status
	// Started is false for a job that has had no attempt.
	Started bool
	// Events ends at an error.
	Events iter.Seq2[job.Event, error]
}

// Open puts the read on the record, and returns what has been recorded so far.
func (r Replay) Open(ctx context.Context, db *store.Store, by access.Reader) (Recording, error) {
	result, err := Result(ctx, db, r.Job)
	if err != nil {
		return Recording{}, err
	} else if r.Attempt < 0 || r.Attempt > result.Attempt {
		return Recording{}, audit.Refuse("job %s has no attempt %d; it has had %d", r.Job, r.Attempt, result.Attempt)
	}
	what := access.Output
	if r.Input {
		what = access.Input
	}
	if err := access.Record(ctx, db, by, r.Job, what); err != nil {
		return Recording{}, err
	}
	return Recording{result.Status, result.Attempt > 0, func(yield func(job.Event, error) bool) {
		for e, err := range Output(ctx, db, r.Job, cmp.Or(r.Attempt, result.Attempt)) {
			if (err != nil || (e.Stream == job.Stdin || e.Stream == job.Control) == r.Input) && !yield(e, err) {
				return
			}
		}
	}}, nil
}

// Output yields what one attempt of a job has written so far. An error ends the sequence.
func Output(ctx context.Context, db *store.Store, id job.ID, attempt int) iter.Seq2[job.Event, error] {
	return func(yield func(job.Event, error) bool) {
		for after, more := int64(0), true; more; {
			page, err := db.Events(ctx, "", id, after)
			if err != nil {
				yield(job.Event{}, err)
				return
			}
			for _, e := range page.Events {
				if after = e.Seq; e.Attempt == attempt && e.Stream != job.Restart && e.Stream != job.PID && !yield(e, nil) {
					return
				}
			}
			more = page.More
		}
	}
}

// Result returns a job's result. If the job has been erased or purged, the error says so.
func Result(ctx context.Context, db *store.Store, id job.ID) (result job.Result, err error) {
	for result, err = range db.ResultsWithBlobs(ctx, "", []job.ID{id}, false) {
		break
	}
	if errors.Is(err, store.ErrNotFound) {
		var purged bool
		_ = db.DB().QueryRow(ctx, "SELECT true FROM sandtrail.events WHERE job_id = $1 AND kind = 'purged'", id).Scan(&purged)
		if purged {
			err = audit.Refuse("job %s has been purged", id)
		}
	} else if !result.ErasedAt.IsZero() {
		err = audit.Refuse("job %s has been erased", id)
	}
	return result, err
}
