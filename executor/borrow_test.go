package executor_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/job"
)

// gradeWithIdleSlots returns a slow submission's verdicts and score, and how many slots it borrowed.
func gradeWithIdleSlots(t *testing.T, r rig, secrets map[string]string) (graded string, borrowed int64) {
	var (
		store    blobStore
		asked    atomic.Int64
		released atomic.Int64
	)
	task := r.task(t, job.Job{Cmd: `read pause; sleep $pause; echo right`, Secrets: secrets, Checker: job.Checker{StopOnFailure: true}})
	task.Content, task.TestSizes = store.open, map[string]int64{}
	hashOf := func(text string) string {
		blob := store.addText(text)
		task.TestSizes[blob.SHA256] = blob.Size
		return blob.SHA256
	}
	// The last test would never end, and the one before it rules it out.
	for _, test := range [][2]string{{"0.6", "right"}, {"0.1", "other"}, {"1000", "right"}} {
		task.Job.Tests = append(task.Job.Tests, job.Test{Stdin: hashOf(test[0]), Expected: hashOf(test[1])})
	}
	task.Borrow = func(context.Context) (func(), bool) {
		asked.Add(1)
		return func() { released.Add(1) }, true
	}
	got := r.runTask(t, task)
	for _, test := range got.Tests {
		graded += fmt.Sprint(test.Name, " ", test.Verdict, ", ")
	}
	if released.Load() != asked.Load() {
		t.Errorf("%d of %d slots were released", released.Load(), asked.Load())
	}
	return fmt.Sprint(graded, got.Verdict, " ", *got.Score, " ", got.stdout()), asked.Load()
}

func TestSlowTestsBorrowSlotsUnlessTheyCouldObserveEachOther(t *testing.T) {
	t.Parallel()
	separate, sharing := newRig(t, dockerBackend(t), executor.Options{}), newRig(t, dockerBackend(t, mounts(t)...), executor.Options{})
	for name, c := range map[string]struct {
		rig     rig
		secrets map[string]string
		borrows bool
	}{
		"separate boxes": {separate, nil, true}, "a writable mount": {sharing, nil, false}, "secrets": {separate, map[string]string{"A": canary}, false},
	} {
		if graded, borrowed := gradeWithIdleSlots(t, c.rig, c.secrets); graded != "1 AC, 2 WA, WA 1 right\n" || (borrowed > 0) != c.borrows {
			t.Errorf("%s: got %q, with %d slots borrowed", name, graded, borrowed)
		}
	}
}
