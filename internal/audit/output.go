package audit

import (
	"context"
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
				if after = e.Seq; e.Attempt == attempt && e.Stream != job.Restart && !yield(e, nil) {
					return
				}
			}
			more = page.More
		}
	}
}
