package query

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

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
			err = fmt.Errorf("job %s has been purged", id)
		}
	} else if !result.ErasedAt.IsZero() {
		err = fmt.Errorf("job %s has been erased", id)
	}
	return result, err
}
