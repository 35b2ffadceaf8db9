package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

func init() { scenarios = append(scenarios, scenario{"idle-slots", idleSlots}) }

// idleSlots grades one slow submission on a worker with one slot, and on one with the usual number.
func idleSlots(ctx context.Context) error {
	const tests, wrongAt, terms = 40, 30, 10_000_000
	j := job.Job{Runtime: "python", Code: "print(sum(range(int(input()))))"}
	for i := range tests {
		n := int64(terms + i)
		j.Tests = append(j.Tests, job.Test{Stdin: fmt.Sprintln(n), Expected: fmt.Sprintln(n * (n - 1) / 2)})
	}
	j.Tests[wrongAt].Expected = "0"

	usual := concurrency
	defer func() { concurrency = usual }()
	var inSeries time.Duration
	for _, slots := range []int{1, usual} {
		concurrency = slots
		err := withStack(func(ctx context.Context, s *stack) error {
			_, warmErr := s.batch(ctx, printOne.job, 1)
			began := time.Now()
			result, err := s.client.Run(ctx, j)
			took := time.Since(began)
			if err := errors.Join(warmErr, err); err != nil {
				return err
			}
			if len(result.Tests) != tests || result.Tests[wrongAt].Verdict != job.WrongAnswer || *result.Score != tests-1 {
				return fmt.Errorf("with %d slots the job ended as %s: %s", slots, result.Verdict, result.Message)
			}
			if slots == 1 {
				inSeries = took
			}
			report(fmt.Sprintf("%d slow tests of one submission, slots: %d", tests, slots), "%.1f s, %.2f times as fast as in series",
				took.Seconds(), inSeries.Seconds()/took.Seconds())
			return nil
		})(ctx)
		if err != nil {
			return err
		}
	}
	return nil
}
