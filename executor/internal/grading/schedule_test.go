package grading

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/sandtrail/sandtrail/executor/internal/verdict"
	"github.com/sandtrail/sandtrail/internal/dev/seeded"
	"github.com/sandtrail/sandtrail/job"
)

func TestMain(m *testing.M) { seeded.Run(m) }

// plannedTest is what one test does when it is run. With no verdict it loses its box.
type plannedTest struct {
	Takes   time.Duration
	Verdict job.Verdict
}

// schedule runs the tests with some idle slots, on a synctest clock. It returns all that was recorded, and the most
// slots that were borrowed at once.
func schedule(t *testing.T, j job.Job, plan []plannedTest, idle int) (recorded string, mostBorrowed int) {
	synctest.Test(t, func(t *testing.T) {
		var running atomic.Int64
		sheet, borrowed := verdict.NewScoreSheet(j), make(chan struct{}, idle)
		s := testScheduler{sheet: sheet, policy: defaultBorrowPolicy}
		s.borrow = func(context.Context) (func(), bool) {
			select {
			case borrowed <- struct{}{}:
				mostBorrowed = max(mostBorrowed, len(borrowed))
				return func() { <-borrowed }, true
			default:
				return nil, false
			}
		}
		s.run = func(ctx context.Context, i int) (*testRun, error) {
			defer running.Add(-1)
			if n := int(running.Add(1)); n > min(1+idle, s.policy.maxSlots) {
				t.Errorf("%d tests ran at once, with %d idle slots", n, idle)
			}
			select {
			case <-ctx.Done():
				return nil, ctx.Err()
			case <-time.After(plan[i].Takes):
			}
			if plan[i].Verdict == "" {
				return nil, fmt.Errorf("lost at %d", i)
			}
			return &testRun{verdict: plan[i].Verdict}, nil
		}
		s.record = func(i int, run *testRun) bool {
			sheet.Record(i, job.TestResult{Verdict: run.verdict, Score: 1})
			recorded += fmt.Sprint(i, run.verdict, " ")
			return run.verdict != job.JudgeError
		}
		err := s.runAll(t.Context())
		if recorded += fmt.Sprint(sheet.Score(), err); len(borrowed) > 0 || running.Load() > 0 {
			t.Errorf("%d slots are still borrowed, and %d tests running", len(borrowed), running.Load())
		}
	})
	return recorded, mostBorrowed
}

func TestIdleSlotsChangeNoResult(t *testing.T) {
	verdicts := map[int]job.Verdict{10: job.WrongAnswer, 11: job.WrongAnswer, 12: job.TimeLimitExceeded, 20: job.JudgeError, 21: ""}
	rapid.Check(t, func(r *rapid.T) {
		for range 10 {
			j := job.Job{Checker: job.Checker{StopOnFailure: rapid.Bool().Draw(r, "stop")}, Groups: map[string]job.Group{
				"a": {Rule: job.RuleMin, StopOnFailure: true}, "b": {}, "c": {Requires: []string{"a"}},
			}}
			var plan []plannedTest
			for _, group := range []string{"a", "b", "c"} {
				for range rapid.IntRange(1, 30).Draw(r, "tests") {
					v, fails := verdicts[rapid.IntRange(0, 31).Draw(r, "verdict")]
					if !fails {
						v = job.Accepted
					}
					j.Tests = append(j.Tests, job.Test{Group: group})
					plan = append(plan, plannedTest{time.Duration(rapid.IntRange(0, 40).Draw(r, "takes")) * 50 * time.Millisecond, v})
				}
			}
			inSeries, _ := schedule(t, j, plan, 0)
			if got, _ := schedule(t, j, plan, rapid.IntRange(1, 12).Draw(r, "idle")); got != inSeries {
				r.Fatalf("got %s\nin series %s", got, inSeries)
			}
		}
	})
}

func TestOnlySlowTestsBorrowSlots(t *testing.T) {
	for _, c := range []struct {
		tests, want int
		each        time.Duration
	}{{4, 0, 100 * time.Millisecond}, {1000, 0, 5 * time.Millisecond}, {30, 7, time.Second}} {
		plan := make([]plannedTest, c.tests)
		for i := range plan {
			plan[i] = plannedTest{c.each, job.Accepted}
		}
		if _, borrowed := schedule(t, job.Job{Tests: make([]job.Test, c.tests)}, plan, 20); borrowed != c.want {
			t.Errorf("%d tests of %v borrowed %d slots, want %d", c.tests, c.each, borrowed, c.want)
		}
	}
}
