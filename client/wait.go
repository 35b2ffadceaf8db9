package client

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/sandtrail/sandtrail/internal/lib/checked"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const (
	// pollInterval is the longest that a lost wake-up delays a wait.
	pollInterval = 500 * time.Millisecond
	// maxBatchPollDelay is the longest pause between reads of a large batch. It lets results accumulate, because one
	// read costs the database as much as several jobs.
	maxBatchPollDelay = 200 * time.Millisecond
	// outageTimeout is how long a wait keeps retrying while the fleet does not answer.
	outageTimeout = time.Minute
)

// Wait returns a job's result once it has ended. It outlasts an outage of up to a minute.
func (c *Client) Wait(ctx context.Context, id job.ID) (job.Result, error) {
	return firstResult(id, c.WaitBatch(ctx, Batch{ID: id, Jobs: []job.ID{id}}))
}

// WaitBatch yields the results of a batch's jobs in order, each once it has ended. An error ends the sequence.
func (c *Client) WaitBatch(ctx context.Context, batch Batch) iter.Seq2[job.Result, error] {
	return func(yield func(job.Result, error) bool) {
		left := batch.Jobs
		if len(left) == 0 {
			return
		}
		err := c.pollUntil(ctx, batch.ID, func() (bool, error) {
			for result, err := range c.transport.endedResults(ctx, Batch{batch.ID, left}) {
				if err != nil {
					return false, err
				}
				if left = left[1:]; !yield(result, nil) {
					return true, nil
				}
			}
			time.Sleep(min(maxBatchPollDelay, time.Duration(len(left)/2)*time.Millisecond))
			return len(left) == 0, nil
		})
		if err != nil {
			yield(job.Result{}, err)
		}
	}
}

// Events yields the output stored so far whose Seq is above after. An error ends the sequence.
func (c *Client) Events(ctx context.Context, id job.ID, after int64) iter.Seq2[job.Event, error] {
	return func(yield func(job.Event, error) bool) {
		if _, err := c.transport.events(ctx, id, after, false, func(e job.Event) bool { return yield(e, nil) }); err != nil {
			yield(job.Event{}, err)
		}
	}
}

// Follow is Events that goes on until the job has ended. Each event comes exactly once, in order; one on
// the stream job.Restart says that those before it belong to a lost attempt.
func (c *Client) Follow(ctx context.Context, id job.ID, after int64) iter.Seq2[job.Event, error] {
	return func(yield func(job.Event, error) bool) {
		pass := func(e job.Event) bool {
			after = e.Seq
			return yield(e, nil)
		}
		if err := c.pollUntil(ctx, id, func() (bool, error) { return c.transport.events(ctx, id, after, true, pass) }); err != nil {
			yield(job.Event{}, err)
		}
	}
}

// pollUntil calls check whenever a job or batch may have made progress, until check reports that it is done.
func (c *Client) pollUntil(ctx context.Context, id job.ID, check func() (done bool, err error)) error {
	woken, stop := c.transport.watch(id)
	defer stop()
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	for answered := time.Now(); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-woken:
		case <-poll.C:
		}
		switch done, err := check(); {
		case done:
			return nil
		case err == nil:
			answered = time.Now()
		case errors.Is(err, ErrNotFound) || errors.Is(err, store.ErrNoBlobStore) || checked.IsMismatch(err) || isPermanent(err) || time.Since(answered) > outageTimeout:
			return err
		}
	}
}
