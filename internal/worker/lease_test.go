package worker

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const leaseLength = 10 * time.Second

// Postgres starts a lease when the heartbeat arrives, which is no earlier than it was sent.
func TestTheLeaseEndsHereBeforeItDoesInPostgres(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			l, registered := newLease(), time.Now()
			for _, roundTrip := range rapid.SliceOfN(rapid.Int64Range(0, int64(2*leaseLength)), 1, 20).Draw(t, "round trips") {
				sent := time.Now()
				time.Sleep(time.Duration(roundTrip))
				l.renew(sent, leaseLength, store.HeartbeatReply{Since: registered})
				if left := l.deadline().Sub(sent); left >= leaseLength || left < leaseLength/2 {
					t.Fatalf("the lease ends %v after the heartbeat was sent", left)
				}
			}
		})
	})
}

func TestRegisteringAgainDoesNotReviveAnAttempt(t *testing.T) {
	l, before, after := newLease(), job.NewID(), job.NewID()
	l.renew(time.Now(), leaseLength, store.HeartbeatReply{Since: time.Unix(1, 0)})
	l.track(before)
	if !l.deadlineOf(before)().Equal(l.deadline()) {
		t.Fatal("an attempt does not have the worker's lease")
	}
	l.renew(time.Now(), leaseLength, store.HeartbeatReply{Since: time.Unix(2, 0)})
	l.track(after)
	if l.deadlineOf(before)().After(time.Now()) || !l.deadlineOf(after)().Equal(l.deadline()) {
		t.Errorf("the attempts may run until %v and %v", l.deadlineOf(before)(), l.deadlineOf(after)())
	}
}

func TestOnlyUnknownTokensAreGivenUp(t *testing.T) {
	l, known, closed, unknown := newLease(), job.NewID(), job.NewID(), job.NewID()
	reply := store.HeartbeatReply{Since: time.Unix(1, 0)}
	l.renew(time.Now(), leaseLength, reply)
	l.track(known)
	l.track(closed)
	l.untrack(closed)
	reply.Tokens = []job.ID{known, closed, unknown}
	if l.renew(time.Now(), leaseLength, reply); !slices.Equal(l.unknownTokens(), []job.ID{closed, unknown}) {
		t.Errorf("gave up %v", l.unknownTokens())
	}
}

func TestNoWorkerIsReapedUntilAWholeLeaseAfterAnOutage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			l, healthy := newLease(), time.Duration(0)
			l.renew(time.Now(), leaseLength, store.HeartbeatReply{})
			gaps := rapid.SampledFrom([]time.Duration{time.Second, time.Second, 4 * time.Second, 6 * time.Second})
			for _, gap := range rapid.SliceOfN(gaps, 1, 40).Draw(t, "gaps between heartbeats") {
				time.Sleep(gap)
				if healthy += gap; gap > leaseLength/2 {
					if healthy = 0; l.canReap(leaseLength) {
						t.Fatal("a worker that cannot reach Postgres may reap")
					}
				}
				l.renew(time.Now(), leaseLength, store.HeartbeatReply{})
				if l.canReap(leaseLength) != (healthy >= leaseLength) {
					t.Fatalf("after %v without a gap, canReap is %t", healthy, l.canReap(leaseLength))
				}
			}
		})
	})
}
