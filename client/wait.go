package client

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

const (
	// pollInterval bounds the cost of a lost wake-up.
	pollInterval = 500 * time.Millisecond
	// batchPace lets a large batch's results gather, since a read costs the database as much as several jobs.
	batchPace = 200 * time.Millisecond
	// outage is how long a wait goes on while the fleet does not answer.
	outage = time.Minute
)

// Wait returns a job's result once it has ended. It outlasts an outage of up to a minute.
func (c *Client) Wait(ctx context.Context, id job.ID) (job.Result, error) {
	return first(id, c.WaitBatch(ctx, Batch{ID: id, Jobs: []job.ID{id}}))
}

// WaitBatch yields the results of a batch's jobs in order, each once it has ended. An error ends the sequence.
func (c *Client) WaitBatch(ctx context.Context, batch Batch) iter.Seq2[job.Result, error] {
	return func(yield func(job.Result, error) bool) {
		left := batch.Jobs
		if len(left) == 0 {
			return
		}
		err := c.until(ctx, batch.ID, func() (bool, error) {
			for result, err := range c.fleet.ends(ctx, Batch{batch.ID, left}) {
				if err != nil {
					return false, err
				}
				if left = left[1:]; !yield(result, nil) {
					return true, nil
				}
			}
			time.Sleep(min(batchPace, time.Duration(len(left)/2)*time.Millisecond))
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
		if _, err := c.fleet.events(ctx, id, after, false, func(e job.Event) bool { return yield(e, nil) }); err != nil {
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
		if err := c.until(ctx, id, func() (bool, error) { return c.fleet.events(ctx, id, after, true, pass) }); err != nil {
			yield(job.Event{}, err)
		}
	}
}

// until calls look whenever a job or batch may have made progress, until it reports that it is done.
func (c *Client) until(ctx context.Context, id job.ID, look func() (done bool, err error)) error {
	woken, stop := c.fleet.watch(id)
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
		switch done, err := look(); {
		case done:
			return nil
		case err == nil:
			answered = time.Now()
		case errors.Is(err, ErrNotFound) || refused(err) || time.Since(answered) > outage:
			return err
		}
	}
}
