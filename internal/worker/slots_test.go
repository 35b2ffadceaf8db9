package worker

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestSlotsAreNeverOverbookedNorLeftIdle(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		slots := rapid.IntRange(1, 4).Draw(t, "slots")
		tracker, running := newSlotTracker(slots), 0
		t.Repeat(map[string]func(*rapid.T){
			"claim": func(t *rapid.T) {
				r, ok := tracker.reserve(true)
				if ok != (running < slots) {
					t.Fatalf("with %d of %d slots in use, reserve gave %t", running, slots, ok)
				} else if ok {
					running++
					tracker.recordClaim(r, store.Grant{Attempt: &store.Attempt{Priority: job.Normal}, Room: running < slots})
				}
			},
			"end": func(*rapid.T) {
				if running > 0 {
					running--
					tracker.release(true)
				}
			},
		})
	})
}

func TestAStaleAnswerDoesNotMarkTheHostFull(t *testing.T) {
	tracker := newSlotTracker(3)
	_, _ = tracker.reserve(true)
	late, _ := tracker.reserve(true)
	tracker.release(true)
	tracker.recordClaim(late, store.Grant{Room: false})
	if _, ok := tracker.reserve(true); !ok {
		t.Error("a job ended after the claim was sent, and yet the host counts as full")
	}
}

func TestNoPriorityStarves(t *testing.T) {
	tracker, claims := newSlotTracker(1), map[job.Priority]int{}
	for range 160 {
		r, _ := tracker.reserve(true)
		claims[r.favoured]++
		tracker.recordClaim(r, store.Grant{Attempt: &store.Attempt{Priority: r.favoured}, Room: true})
		tracker.release(true)
	}
	if claims[job.Low] < 9 || claims[job.Normal] < 15 || claims[job.High] < 120 {
		t.Errorf("with all three queues full, the claims were %v", claims)
	}
}

func TestDrainingIsFinal(t *testing.T) {
	tracker := newSlotTracker(1)
	tracker.setPause(drainPause)
	tracker.setPause(enginePause)
	tracker.resume(enginePause)
	if _, ok := tracker.reserve(true); ok {
		t.Error("a draining worker took a job")
	}
}
