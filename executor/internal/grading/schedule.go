package grading

import (
	"context"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/verdict"
)

// maxLookahead is how far past the first unrecorded test another may start. It bounds the results that wait in
// memory, and the work that is wasted if they turn out to be skipped.
const maxLookahead = 64

// borrowPolicy says when a submission asks for further slots.
type borrowPolicy struct {
	// A further box takes some time to start, which pays only once the tests have run for after, and have taken
	// perTest on average.
	after, perTest time.Duration
	// retry is the pause after a refusal.
	retry time.Duration
	// maxSlots bounds the tests that run at once.
	maxSlots int
}

var defaultBorrowPolicy = borrowPolicy{after: 500 * time.Millisecond, perTest: 20 * time.Millisecond, retry: 100 * time.Millisecond, maxSlots: 8}

// testScheduler runs a sheet's tests on the job's own slot and on any that it can borrow. Results are recorded
// in the tests' order, and one that ran ahead and turns out to be skipped is dropped, so the outcome is that of
// running them in series.
type testScheduler struct {
	sheet *verdict.ScoreSheet
	// run may be called concurrently.
	run func(ctx context.Context, position int) (*testRun, error)
	// record must store the result on the sheet. It returns false if no further test is to run.
	record func(position int, t *testRun) bool
	// borrow is nil if the tests must run one at a time.
	borrow func(ctx context.Context) (release func(), ok bool)
	policy borrowPolicy

	// head is the first test that is neither recorded nor skipped, and next the first that was not considered for a slot.
	head, next int
	running    map[int]context.CancelFunc
	finished   map[int]finishedTest
	done       chan finishedTest
	ownBusy    bool
	// busy is the time that the completed tests took.
	completed      int
	busy           time.Duration
	began, retryAt time.Time
	ownStartedAt   time.Time
}

type finishedTest struct {
	position int
	run      *testRun
	err      error
	took     time.Duration
	borrowed bool
}

// runAll returns once no test is running and every borrowed slot is released. Its error is that of the first test
// that was due and had one.
func (s *testScheduler) runAll(ctx context.Context) error {
	s.running, s.finished, s.done = map[int]context.CancelFunc{}, map[int]finishedTest{}, make(chan finishedTest)
	s.began = time.Now()
	defer s.stopRunning()
	var retry <-chan time.Time
	if s.borrow != nil {
		ticker := time.NewTicker(s.policy.retry)
		defer ticker.Stop()
		retry = ticker.C
	}
	for {
		if over, err := s.recordFinished(); over {
			return err
		}
		s.startMore(ctx)
		select {
		case <-retry:
		case f := <-s.done:
			s.running[f.position]()
			delete(s.running, f.position)
			s.ownBusy, s.completed, s.busy = s.ownBusy && f.borrowed, s.completed+1, s.busy+f.took
			if f.position >= s.head {
				s.finished[f.position] = f
			}
		}
	}
}

func (s *testScheduler) recordFinished() (over bool, err error) {
	for ; s.head < len(s.sheet.Tests); s.head++ {
		f, finished := s.finished[s.head]
		delete(s.finished, s.head)
		switch {
		case s.sheet.Skip(s.head):
			if cancel := s.running[s.head]; cancel != nil {
				cancel()
			}
		case !finished:
			return false, nil
		case f.err != nil || !s.record(s.head, f.run):
			return true, f.err
		}
	}
	return true, nil
}

func (s *testScheduler) startMore(ctx context.Context) {
	for s.next = max(s.next, s.head); s.next < min(len(s.sheet.Tests), s.head+maxLookahead); s.next++ {
		if s.sheet.RuledOut(s.next) {
			continue
		}
		if !s.ownBusy {
			s.ownBusy = true
			s.start(ctx, s.next, nil)
		} else if release, ok := s.borrowSlot(ctx); ok {
			s.start(ctx, s.next, release)
		} else {
			return
		}
	}
}

func (s *testScheduler) borrowSlot(ctx context.Context) (release func(), ok bool) {
	now, p := time.Now(), s.policy
	slow := now.Sub(s.began) >= p.after && s.busy+now.Sub(s.ownStartedAt) >= time.Duration(s.completed)*p.perTest
	if s.borrow == nil || !slow || len(s.running) >= p.maxSlots || now.Before(s.retryAt) || ctx.Err() != nil {
		return nil, false
	}
	if release, ok = s.borrow(ctx); !ok {
		s.retryAt = now.Add(p.retry)
	}
	return release, ok
}

// start runs a test on a borrowed slot, which it releases, or if release is nil, on the job's own.
func (s *testScheduler) start(ctx context.Context, position int, release func()) {
	ctx, cancel := context.WithCancel(ctx)
	began := time.Now()
	if s.running[position] = cancel; release == nil {
		s.ownStartedAt = began
	}
	go func() {
		t, err := s.run(ctx, position)
		if release != nil {
			release()
		}
		s.done <- finishedTest{position, t, err, time.Since(began), release != nil}
	}()
}

func (s *testScheduler) stopRunning() {
	for _, cancel := range s.running {
		cancel()
	}
	for range len(s.running) {
		<-s.done
	}
}
