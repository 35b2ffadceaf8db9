package worker

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// simulation runs a scheduler on a clock of its own, with flows that never run out of jobs.
type simulation struct {
	*scheduler
	slots   int
	lengths map[store.FlowID]time.Duration
	running []simulatedJob
	// started has the flow of each job so far, and served the slot time of those that have ended.
	started []store.FlowID
	served  map[store.FlowID]time.Duration
}

type simulatedJob struct {
	flow *flow
	end  time.Time
}

func newSimulation(slots int) *simulation {
	return &simulation{
		scheduler: newScheduler(time.Unix(0, 0)), slots: slots,
		lengths: map[store.FlowID]time.Duration{}, served: map[store.FlowID]time.Duration{},
	}
}

// queue adds a new batch, whose jobs each run for length.
func (s *simulation) queue(tenant string, priority job.Priority, weight int, length time.Duration) store.FlowID {
	id := store.FlowID{Tenant: tenant, Priority: priority, Key: int64(len(s.lengths))}
	s.lengths[id] = length
	s.update([]store.Flow{{FlowID: id, Batch: job.NewID(), Head: job.NewID(), Weight: weight, State: store.FlowReady}}, func(store.FlowID) bool { return false })
	return id
}

// step fills the free slots, and then lets the next job end.
func (s *simulation) step() {
	for _, f := range s.pick(s.slots - s.busy) {
		s.recordGrant(f, 1, store.FlowGrant{State: store.FlowReady, Started: []*store.Attempt{{ID: job.NewID()}}})
		s.running, s.started = append(s.running, simulatedJob{f, s.now.Add(s.lengths[f.FlowID])}), append(s.started, f.FlowID)
	}
	slices.SortStableFunc(s.running, func(a, b simulatedJob) int { return a.end.Compare(b.end) })
	first := s.running[0]
	s.running = s.running[1:]
	s.advance(first.end)
	s.release(first.flow, s.lengths[first.flow.FlowID])
	s.served[first.flow.FlowID] += s.lengths[first.flow.FlowID]
}

func drawLength(t *rapid.T) time.Duration {
	return time.Duration(rapid.IntRange(5, 200).Draw(t, "milliseconds for a job")) * time.Millisecond
}

func TestTenantsShareSlotTimeByWeight(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newSimulation(rapid.IntRange(1, 8).Draw(t, "slots"))
		weights, allWeight := rapid.SliceOfN(rapid.IntRange(1, 5), 2, 4).Draw(t, "weights"), 0
		for tenant, weight := range weights {
			allWeight += weight
			for range rapid.IntRange(1, 3).Draw(t, "batches") {
				s.queue(fmt.Sprint(tenant), job.Normal, weight, drawLength(t))
			}
		}
		for range 3000 {
			if s.step(); s.busy != s.slots-1 {
				t.Fatalf("%d of %d slots were filled while jobs waited", s.busy+1, s.slots)
			}
		}
		served, all := map[string]time.Duration{}, time.Duration(0)
		for id, took := range s.served {
			served[id.Tenant], all = served[id.Tenant]+took, all+took
		}
		for tenant, weight := range weights {
			if got, want := float64(served[fmt.Sprint(tenant)])/float64(all), float64(weight)/float64(allWeight); math.Abs(got-want) > 0.03 {
				t.Fatalf("a tenant of weight %d had %.2f of the slot time, want %.2f", weight, got, want)
			}
		}
	})
}

func TestANewTenantOrBatchTakesTheNextFreeSlot(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newSimulation(rapid.IntRange(1, 8).Draw(t, "slots"))
		s.queue("busy", job.Normal, rapid.IntRange(1, 100).Draw(t, "weight"), drawLength(t))
		for range rapid.IntRange(1, 200).Draw(t, "jobs before") {
			s.step()
		}
		late := s.queue(rapid.SampledFrom([]string{"busy", "other"}).Draw(t, "tenant"), job.Normal, 1, drawLength(t))
		if s.step(); s.started[len(s.started)-1] != late {
			t.Fatalf("the free slot went to %v", s.started[len(s.started)-1])
		}
	})
}

func TestATenantSavesUpNoCreditWhileItIsAway(t *testing.T) {
	s := newSimulation(1)
	s.queue("busy", job.Normal, 1, time.Second)
	for range 100 {
		s.step()
	}
	late := s.queue("late", job.Normal, 1, time.Second)
	for range 10 {
		s.step()
	}
	if s.served[late] != 5*time.Second {
		t.Errorf("the late tenant had %v of the next 10 s", s.served[late])
	}
}

func TestNoPriorityStarves(t *testing.T) {
	s := newSimulation(1)
	high, normal, low := s.queue("a", job.High, 1, time.Second), s.queue("a", job.Normal, 1, time.Second), s.queue("a", job.Low, 1, time.Second)
	for range 160 {
		s.step()
	}
	if s.started[0] != high || s.served[low] < 9*time.Second || s.served[normal] < 15*time.Second || s.served[high] < 120*time.Second {
		t.Errorf("with all three queues full, they had %v", s.served)
	}
}

func TestEverySlotComesBackWhateverTheAnswer(t *testing.T) {
	states := rapid.SampledFrom([]store.FlowState{
		store.FlowReady, store.FlowUnknown, store.FlowCapped, store.FlowBlocked, store.FlowEmpty, store.FlowHostFull, store.FlowBusy,
	})
	rapid.Check(t, func(t *rapid.T) {
		s := newSimulation(4)
		var running, deciding []*flow
		t.Repeat(map[string]func(*rapid.T){
			"queue": func(t *rapid.T) { s.queue(rapid.SampledFrom([]string{"a", "b"}).Draw(t, "tenant"), job.Normal, 1, 0) },
			"wait":  func(t *rapid.T) { s.advance(s.now.Add(drawLength(t))) },
			"claim": func(t *rapid.T) {
				for _, f := range s.pick(s.slots - s.busy) {
					grant := store.FlowGrant{State: states.Draw(t, "state")}
					switch grant.State {
					case store.FlowReady:
						grant.Started, running = []*store.Attempt{{ID: job.NewID()}}, append(running, f)
					case store.FlowUnknown:
						deciding = append(deciding, f)
					}
					s.recordGrant(f, 1, grant)
				}
			},
			"decide": func(t *rapid.T) {
				for _, f := range deciding {
					s.recordDecision(f, rapid.SampledFrom([]store.Answer{store.Run, store.Pass, store.Reject, ""}).Draw(t, "answer"), time.Millisecond)
				}
				deciding = nil
			},
			"end": func(*rapid.T) {
				if len(running) > 0 {
					s.release(running[0], time.Millisecond)
					running = running[1:]
				}
			},
			"": func(t *rapid.T) {
				byTenant := 0
				for _, tenant := range s.queues[job.Normal].children {
					byTenant += tenant.running
				}
				if s.busy != len(running) || byTenant != len(running) || s.busy > s.slots {
					t.Fatalf("%d jobs run; the scheduler counts %d, and %d by tenant", len(running), s.busy, byTenant)
				}
			},
		})
	})
}

func TestJobsThatCannotRunLeaveTheSlotsToOthers(t *testing.T) {
	s := newSimulation(1)
	for range 10 {
		s.flows[s.queue("broken", job.Normal, 1, 0)].State = store.FlowUnknown
	}
	first := s.pick(1)[0]
	s.recordGrant(first, 1, store.FlowGrant{State: store.FlowUnknown})
	s.recordDecision(first, store.Pass, 10*time.Millisecond)
	if picked := s.pick(1); len(picked) > 0 || !s.restEnd().After(s.now) {
		t.Fatalf("the worker went straight on to decide on %v", picked)
	}
	other := s.queue("other", job.Normal, 1, time.Second)
	if s.step(); s.started[0] != other {
		t.Errorf("the slot went to %v", s.started[0])
	}
}

func TestDrainingIsFinal(t *testing.T) {
	var p pause
	p.set(drainPause)
	p.set(enginePause)
	if p.lift(enginePause); p.get() != drainPause {
		t.Errorf("a draining worker's pause is %q", p.get())
	}
}
