package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/queue"
	"github.com/sandtrail/sandtrail/store"
)

// startTries is how often a healthy backend may fail to make a job's box before the job ends as an error.
const startTries = 3

var errCancelled = errors.New("the job was cancelled")

// runAttempt runs a claimed attempt and closes it in the store.
func (w *Worker) runAttempt(life lifetimes, s *slot) {
	a := s.attempt
	ctx, kill := context.WithCancelCause(life.work)
	defer kill(nil)
	defer w.track(a.ID, &kill)()
	log := w.Logger.With("job", a.ID, "attempt", a.Number, "tenant", a.Tenant)
	log.Debug("job started")
	w.metrics.started(a)
	began := time.Now()

	recorder := newRecorder(life.records, w, s, kill)
	collected := newSink(recorder, w.Pool.CacheDir)
	defer collected.spool.Close()
	var last store.Report
	leave := func(error) {}
	switch {
	case s.work != nil:
		last = s.work(ctx, collected)
	case a.Workspace.IsZero():
		last = w.execute(ctx, a, collected, nil)
	default:
		last, leave = w.executeIn(ctx, life, a, kill, collected)
	}
	ran := time.Now()
	last = w.attachFiles(ctx, a, collected, last)
	a.Job = job.Job{}
	err := recorder.close(last)
	if store.Permanent(err) {
		last = store.Report{Outcome: &job.Outcome{Status: job.Error, Message: "the result could not be stored: " + err.Error()}}
		err = w.retry(life.records, func(ctx context.Context) error { return w.Store.Report(ctx, a, last) })
	}
	w.traceAttempt(life.records, a, began, ran, last, err == nil)
	switch leave(err); {
	case err != nil:
		log.Warn("the attempt's end was not recorded", "error", err)
	case last.Loss != nil:
		log.Warn("attempt lost", "reason", last.Loss.Reason)
		w.metrics.lost.Inc()
		w.Queue.Wake(life.records, queue.Parked)
	default:
		log.Info("job ended", "status", last.Outcome.Status)
		w.metrics.ended(last.Outcome.Status, time.Since(began))
	}
}

// track lets a cancellation reach a job's attempt.
func (w *Worker) track(id job.ID, kill *context.CancelCauseFunc) (forget func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running[id] = kill
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.running[id] == kill { // A later attempt of the job may be here already.
			delete(w.running, id)
		}
	}
}

func failed(err error) store.Report {
	return store.Report{Outcome: &job.Outcome{Status: job.Error, Message: err.Error()}}
}

func lost(reason string, spend bool) store.Report {
	return store.Report{Loss: &store.Loss{Reason: reason, Spend: spend}}
}

// execute returns the report that closes an attempt. v is nil outside a workspace.
func (w *Worker) execute(ctx context.Context, a *store.Attempt, sink sink, v *workspaceUse) (last store.Report) {
	if err := cmp.Or(a.Unreadable, a.Unseal(w.Policy.SecretKeys)); err != nil {
		return failed(err)
	}
	task := executor.Task{
		Plan:   executor.Plan{Runtime: w.Policy.Runtimes[a.Job.Runtime], ImageDigest: a.ImageDigest, ImageSetup: w.imageOf(a.ImageDigest).Setup, Limits: a.Limits},
		Tenant: a.Tenant, Lease: w.lease.deadlineOf(a.Token()), Borrow: sink.slot.borrow,
	}
	if end, ok := w.attachContent(ctx, a, &task, sink.recorder); !ok {
		return end
	}
	if err := w.attachChecker(ctx, a, &task); err != nil {
		return lost(err.Error(), false)
	}
	var err error
	if v != nil {
		var finish func()
		finish, err = v.prepare(ctx, &task, sink)
		defer finish()
	} else if task.Mounts, err = w.Policy.mounts(a.Tenant, a.Job.Mounts); err != nil {
		err = rejection(err)
	}
	if err == nil {
		var finish func(*job.Outcome)
		finish, err = w.connect(ctx, a, &task, sink, v)
		defer func() { finish(last.Outcome) }()
	}
	ended, hasEnded := errors.AsType[executor.Ended](err)
	switch refused, ok := errors.AsType[refusal](err); {
	case hasEnded:
		if ended.Limit != "" {
			sink.Security(job.SecurityEvent{Type: job.LimitExceeded, Limit: ended.Limit})
		}
		return store.Report{Outcome: &ended.Outcome}
	case ok:
		if refused.event != "" {
			sink.Security(job.SecurityEvent{Type: refused.event, Reason: err.Error()})
		}
		return store.Report{Outcome: &job.Outcome{Status: refused.status, Message: err.Error()}}
	case err != nil:
		return lost(fmt.Sprintf("the worker on %s could not prepare the job: %v", w.Host, err), ctx.Err() == nil)
	}
	return w.runTask(ctx, a, task, sink, v)
}

func (w *Worker) runTask(ctx context.Context, a *store.Attempt, task executor.Task, sink sink, v *workspaceUse) store.Report {
	// A fault of the host's does not count against the job's attempts, unless the job must never run twice.
	once, b := a.Attempts == 1, w.backends.of(a)
	for try := 1; ; try++ {
		outcome, err := job.Outcome{Status: job.Succeeded}, error(nil)
		if v != nil {
			outcome, err = v.openBox(ctx, task, sink)
		}
		started := err == nil && outcome.Status == job.Succeeded
		if started {
			outcome, err = b.executor.Run(ctx, task, sink)
			started = !errors.Is(err, executor.ErrNotStarted) && !errors.Is(err, executor.ErrWorkspaceLost)
		}
		paused, wasPaused := errors.AsType[pauseCause](context.Cause(ctx))
		switch {
		case err == nil && outcome.Status != job.Cancelled:
			return store.Report{Outcome: &outcome}
		case errors.Is(context.Cause(ctx), errCancelled):
			outcome.Status, outcome.Message = job.Cancelled, errCancelled.Error()
			return store.Report{Outcome: &outcome}
		case wasPaused && started:
			outcome.Status, outcome.Message = job.Cancelled, paused.Error()
			return store.Report{Outcome: &outcome}
		case errors.Is(err, executor.ErrWorkspaceLost) || errors.Is(context.Cause(ctx), errNotHeld):
			return lost(errNotHeld.Error(), started)
		case ctx.Err() != nil:
			return lost(fmt.Sprintf("the worker on %s handed the job back", w.Host), started && once)
		case errors.Is(err, executor.ErrLease), err != nil && b.vm != nil && time.Now().After(task.Lease()):
			return lost(fmt.Sprintf("the worker on %s could not renew its lease, and killed the program", w.Host), started && once)
		case err == nil:
			return lost("the box reported a kill that nobody asked for", true)
		case w.isHostFault(ctx, b, task.ImageDigest):
			return lost(err.Error(), started && once)
		case started:
			return lost(err.Error(), true)
		case try == startTries || !errors.Is(err, executor.ErrNotStarted):
			return failed(err)
		}
	}
}

// refusal ends an attempt before its program has run.
type refusal struct {
	status job.Status
	// event is recorded with a rejection.
	event job.SecurityEventType
	error
}

func rejection(err error) error { return refusal{job.Rejected, job.PolicyRejected, err} }
