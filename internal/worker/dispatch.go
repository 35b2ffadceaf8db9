package worker

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/queue"
	"github.com/sandtrail/sandtrail/store"
)

const (
	// maxEndDelay is the longest that a job's end waits for others to share its commit. It waits only while
	// jobs are queued and the running ones keep every core busy.
	maxEndDelay = 4 * time.Millisecond
	// retryDelay is how long claims stop after one has failed.
	retryDelay = 100 * time.Millisecond
	// busyCapDelay is how long a worker waits for another's claim to let go of a tenant's cap.
	busyCapDelay = 2 * time.Millisecond
)

// dispatcher fills a worker's slots. One goroutine owns its state, and sends one exchange at a time: the ends of the
// jobs that have finished since the last, and claims for the slots that are free.
type dispatcher struct {
	worker *Worker
	// calls carries the functions that other goroutines want run on the dispatcher's.
	calls chan func()
	// wakeups is ready after queued or hostHasRoom has been set.
	wakeups             chan struct{}
	queued, hostHasRoom atomic.Bool

	life      lifetimes
	scheduler *scheduler
	lister    *lister
	// ends has the slots whose jobs wait for the next exchange, since endsSince.
	ends      []*slot
	endsSince time.Time
	// hostFull says that the last claim found no room on the host, and retryAt when claims may follow a failed one.
	hostFull bool
	retryAt  time.Time
	// goroutines runs jobs and decisions, of which pending have yet to make their last call.
	goroutines goroutinePool
	pending    int
}

func newDispatcher(w *Worker) *dispatcher {
	s := newScheduler(time.Now())
	return &dispatcher{
		worker: w, calls: make(chan func(), 2*w.Slots), wakeups: make(chan struct{}, 1), scheduler: s, goroutines: goroutinePool{work: make(chan func())},
		lister: &lister{store: w.Store, worker: store.Worker{ID: w.ID, Host: w.Host}, scheduler: s, stale: true, listedAt: time.Now(), scans: map[tenantQueue]*scan{}},
	}
}

// noteQueued says that Postgres may have a job for this worker. It never blocks.
func (d *dispatcher) noteQueued() {
	d.queued.Store(true)
	signal(d.wakeups)
}

func (d *dispatcher) noteHeartbeat(reply store.HeartbeatReply) {
	d.hostHasRoom.Store(reply.Room)
	if signal(d.wakeups); reply.Parked {
		d.noteQueued()
	}
}

// run fills free slots until drain ends, and then waits for the jobs in them.
func (d *dispatcher) run(drain context.Context, life lifetimes, ready func()) error {
	w := d.worker
	consumer, err := w.Queue.Consume(w.Slots, w.intake.wake, w.Logger)
	if err != nil {
		return err
	}
	defer consumer.Close()
	var taking sync.WaitGroup
	defer taking.Wait()
	taking.Go(func() { w.intake.run(drain, life.records, consumer) })
	parked, stop := w.Queue.Watch(queue.Parked)
	defer stop()
	defer d.goroutines.wait()
	d.life = life

	ready()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for draining := drain.Done(); draining != nil || d.pending > 0; {
		call := func() {}
		select {
		case call = <-d.calls:
		case <-d.wakeups:
		case <-timer.C:
		case <-parked:
			d.queued.Store(true)
		case <-draining:
			draining = nil
		}
		if drain.Err() != nil {
			w.pause.set(drainPause)
		}
		d.scheduler.advance(time.Now())
		for call(); len(d.calls) > 0; {
			(<-d.calls)()
		}
		if again := d.step(); again.IsZero() {
			timer.Stop()
		} else {
			timer.Reset(time.Until(again))
		}
	}
	return nil
}

// freeSlots returns for how many slots it is worth claiming.
func (d *dispatcher) freeSlots() int {
	if w := d.worker; !d.hostFull && w.pause.get() == "" && w.leaseIsFresh() && !time.Now().Before(d.retryAt) {
		return w.Slots - d.scheduler.busy
	}
	return 0
}

// step sends an exchange if one is due. It returns when to call it again if nothing happens, or the zero time for never.
func (d *dispatcher) step() (again time.Time) {
	w := d.worker
	d.lister.stale = d.queued.Swap(false) || d.lister.stale
	d.hostFull = !d.hostHasRoom.Swap(false) && d.hostFull
	if due := d.endsSince.Add(maxEndDelay); len(d.ends) > 0 && d.scheduler.busy > runtime.GOMAXPROCS(0) && time.Now().Before(due) && !d.scheduler.idle() {
		return due
	}

	ctx, cancel := context.WithTimeout(d.life.records, callTimeout)
	defer cancel()
	var picked []*flow
	if free := d.freeSlots(); free > 0 {
		var err error
		if again, err = d.lister.refresh(ctx); err != nil {
			d.backOff(err)
		} else {
			// A listing still counts the jobs that this exchange ends against their tenants' caps.
			for _, s := range d.ends {
				d.scheduler.uncap(s.flow.Tenant)
			}
			picked = d.scheduler.pick(free)
		}
	}
	if len(d.ends)+len(picked) > 0 {
		d.exchange(ctx, picked)
	}

	free := d.freeSlots()
	w.intake.saturated.Store(free <= 0)
	for rank, priority := range priorities {
		if !d.lister.stale && !d.scheduler.tenantWaits(w.RedisTenant, priority) {
			w.intake.resume(rank)
		}
	}
	switch {
	case d.retryAt.After(d.scheduler.now):
		return d.retryAt
	case free <= 0:
		return time.Time{}
	case len(picked) > 0:
		return d.scheduler.now
	}
	return earliest(again, d.scheduler.restEnd())
}

func (d *dispatcher) backOff(err error) {
	if time.Since(d.retryAt) > callTimeout && d.life.work.Err() == nil {
		d.worker.Logger.Warn("could not claim a job; trying again", "error", err)
	}
	d.retryAt, d.lister.stale = time.Now().Add(retryDelay), true
}

// exchange commits the waiting ends, and claims a job for each picked slot.
func (d *dispatcher) exchange(ctx context.Context, picked []*flow) {
	w := d.worker
	var (
		flows  []*flow
		claims []store.FlowClaim
		ends   []*store.End
	)
	for _, f := range picked {
		at := slices.Index(flows, f)
		if at < 0 {
			at, flows, claims = len(flows), append(flows, f), append(claims, store.FlowClaim{Flow: f.Flow})
		}
		token := job.NewID()
		w.lease.track(token)
		claims[at].Tokens = append(claims[at].Tokens, token)
	}
	for _, s := range d.ends {
		ends = append(ends, s.end)
	}

	ended, grants, err := w.Store.Exchange(ctx, d.lister.worker, ends, claims)
	for _, s := range d.ends {
		committed := slices.Contains(ended, s.attempt.ID)
		if s.ended <- committed; committed {
			d.pending--
		}
	}
	if d.ends = d.ends[:0]; err != nil {
		d.backOff(err)
		grants = d.recoverClaims(claims)
	}
	for i, grant := range grants {
		d.takeGrant(flows[i], claims[i].Tokens, grant)
	}
}

// recoverClaims finds the jobs that a failed exchange started. If it cannot, the heartbeat closes their attempts as lost.
func (d *dispatcher) recoverClaims(claims []store.FlowClaim) (grants []store.FlowGrant) {
	if len(claims) == 0 {
		return nil
	}
	w := d.worker
	if err := w.retry(d.life.work, func(ctx context.Context) (err error) {
		grants, err = w.Store.RecoverClaims(ctx, d.lister.worker, claims)
		return err
	}); err != nil {
		return make([]store.FlowGrant, len(claims))
	}
	return grants
}

func (d *dispatcher) takeGrant(f *flow, tokens []job.ID, grant store.FlowGrant) {
	w := d.worker
	d.scheduler.recordGrant(f, len(tokens), grant)
	for _, token := range tokens {
		if !slices.ContainsFunc(grant.Started, func(a *store.Attempt) bool { return a.Token() == token }) {
			w.lease.untrack(token)
		}
	}
	for _, a := range grant.Started {
		if w.intake.noteStarted(a.ID); a.Job.Process { // It has opened its workspace, and needs the slot no further.
			d.scheduler.release(f, 0)
			w.runProcess(d.life, a)
			continue
		}
		d.pending++
		d.goroutines.do(newSlot(d, f, a).run)
	}
	if len(grant.Rejected) > 0 {
		d.lister.stale = d.lister.stale || f.InWorkspace
		d.goroutines.do(func() { w.announceRejected(d.life.records, grant.Rejected) })
	}
	switch grant.State {
	case store.FlowHostFull:
		d.hostFull = true
	case store.FlowBusy:
		time.AfterFunc(busyCapDelay, d.noteQueued)
	case store.FlowUnknown:
		d.pending++
		d.goroutines.do(func() { d.decide(f, grant.Question) })
	}
}

// decide runs apart from the dispatcher, since it may have to ask the backend.
func (d *dispatcher) decide(f *flow, question store.Question) {
	w, began := d.worker, time.Now()
	ctx, cancel := context.WithTimeout(d.life.work, callTimeout)
	defer cancel()
	answer, err := w.Store.Admit(ctx, w.ID, question, w.decide)
	took := time.Since(began)
	d.calls <- func() {
		if d.pending--; err != nil {
			d.backOff(err)
		}
		d.scheduler.recordDecision(f, answer, took)
	}
}
