package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/internal/lib/hostrule"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// noOp is the command by which clients open or resume a workspace. Nobody reads such a job's notices, so they are
// given to the next job too.
const noOp = ":"

var errNotHeld = errors.New("its workspace was being paused, or had lost its box")

// enterWorkspace returns the attempt's workspace, or nil if that has ended here since the attempt was claimed.
func (w *Worker) enterWorkspace(ctx context.Context, a *store.Attempt, kill context.CancelCauseFunc) *workspace {
	w.mu.Lock()
	if a.Workspace == a.Token() {
		w.workspaces[a.Workspace] = newWorkspace(a.Workspace, w.backends.of(a))
	}
	held := w.workspaces[a.Workspace]
	w.mu.Unlock()
	if held != nil && held.is(open) && !held.box.Alive() {
		w.releaseLost(ctx, held)
	}
	if held == nil || held.enter(a, kill) {
		return held
	}
	// Until the workspace has been released, the job would only be claimed here again.
	held.ending.Lock()
	defer held.ending.Unlock()
	return nil
}

// executeIn is execute for an attempt in a workspace. The caller passes leave the result of storing the report.
func (w *Worker) executeIn(ctx context.Context, life lifetimes, a *store.Attempt, kill context.CancelCauseFunc, sink sink) (last store.Report, leave func(error)) {
	held := w.enterWorkspace(life.records, a, kill)
	if held == nil {
		return lost(errNotHeld.Error(), false), func(error) {}
	}
	use := &workspaceUse{worker: w, held: held, attempt: a, late: newLateRecorder(life.records, w, a, sink.recorder)}
	held.network.noteJob(use.late)
	last = w.execute(ctx, a, sink, use)
	use.late.detach()

	var notices []string
	takesNotices := last.Outcome != nil && a.Job.Cmd != noOp && !a.Job.Process
	held.locked(func() {
		held.jobs[a.ID].running, held.narrowed = false, held.narrowed && !use.narrowed
		if notices = held.notices; takesNotices {
			held.notices = nil
		}
		held.touch(true)
	})
	if last.Outcome != nil {
		last.Outcome.Notices = slices.Concat(notices, last.Outcome.Notices)
	}
	// If the lock is taken, its holder is ending the workspace, and waits for this attempt.
	if held.is(opening) && held.ending.TryLock() {
		w.release(life.records, held, "", "")
		held.ending.Unlock()
	}
	return last, func(failure error) {
		if use.late.resume(); takesNotices && len(notices) > 0 && failure == nil {
			_ = w.retry(life.records, func(ctx context.Context) error { return w.Store.ClearNotices(ctx, held.ID) }) // They would be given twice.
		}
		held.locked(func() { delete(held.jobs, a.ID) })
	}
}

// workspaceUse is one attempt's use of a workspace.
type workspaceUse struct {
	worker  *Worker
	held    *workspace
	attempt *store.Attempt
	late    *lateRecorder
	// narrowed says that the job has a narrower network than the workspace.
	narrowed bool
}

func (v *workspaceUse) opens() bool { return v.attempt.Workspace == v.attempt.Token() }

// prepare fits a task to the workspace. The caller must call finish.
func (v *workspaceUse) prepare(ctx context.Context, task *executor.Task, sink sink) (finish func(), err error) {
	w, held := v.worker, v.held
	finish = func() {}
	if v.opens() {
		if err := w.readHolding(ctx, held); err != nil {
			return finish, err
		}
	}
	if task.Workspace = &held.box; v.opens() && !held.Ready {
		task.Prepared = func() error { return w.publish(ctx, held) }
	} else {
		task.ImageSetup = "" // It ran when the workspace first opened.
	}
	if v.opens() || len(task.Job.Packages) > 0 {
		task.Job.Packages = held.Needs.Packages
	}
	if task.Job.Network, err = v.chooseNetwork(task.Job.Network); err != nil {
		return finish, refusal{status: job.Rejected, error: err}
	}
	task.Alone = v.narrowed
	held.addSecrets(task.Job.Secrets)
	if !task.Job.Process {
		return finish, nil
	}
	input := newProcessInput(held, task, sink)
	held.locked(func() { held.jobs[v.attempt.ID].input = input })
	return input.close, nil
}

// readHolding learns what the workspace's first job fixed, and which secrets the workspace has seen.
func (w *Worker) readHolding(ctx context.Context, held *workspace) error {
	var holding store.Holding
	if err := w.retry(ctx, func(ctx context.Context) (err error) {
		holding, err = w.Store.ReadHolding(ctx, held.ID)
		return err
	}); err != nil {
		return err
	}
	key, err := holding.Unseal(w.Policy.SecretKeys)
	if err != nil {
		return refusal{status: job.Error, error: err}
	}
	held.Needs, held.Ready, held.Root, held.Packs = holding.Needs, holding.Ready, holding.Root, holding.Packs
	held.addNotice(holding.Notices...)
	if held.snapshots.key = key; key != nil {
		held.maskSecrets(key.Secrets)
	}
	return nil
}

// openBox gives a workspace its box and its files, if this attempt is the one to do so. The outcome is Succeeded if
// the job can run.
func (v *workspaceUse) openBox(ctx context.Context, task executor.Task, sink sink) (outcome job.Outcome, err error) {
	w, held := v.worker, v.held
	if !v.opens() || held.box.Alive() {
		return job.Outcome{Status: job.Succeeded}, nil
	}
	task.Runtime, task.Job.User = w.Policy.Runtimes[held.Needs.Runtime], held.Needs.User
	if task.Mounts, err = w.Policy.mounts(v.attempt.Tenant, held.Needs.Mounts); err != nil {
		return job.Outcome{Status: job.Rejected, Message: err.Error()}, nil //nolint:nilerr // It is the job's outcome.
	}
	from, packs, err := w.lastSnapshot(held)
	if err != nil {
		return job.Outcome{Status: job.Error, Message: err.Error()}, nil //nolint:nilerr // It is the job's outcome.
	}
	if outcome, err = held.backend.executor.OpenWorkspace(ctx, task, from, packs, sink); err != nil || outcome.Status != job.Succeeded {
		return outcome, err
	}
	if held.addNotice(outcome.Notices...); held.Ready {
		err = w.publish(ctx, held)
	}
	return outcome, err
}

// publish has the workspace take further jobs and direct calls.
func (w *Worker) publish(ctx context.Context, held *workspace) error {
	listener, err := w.listener()
	if err != nil {
		return err
	}
	// This comes first, since a job or a call may arrive before the commit's answer does.
	held.locked(func() {
		if held.state == opening {
			held.state = open
		}
	})
	if err := w.retry(ctx, func(ctx context.Context) error {
		return w.Store.RouteHolding(ctx, held.ID, listener.Certificate, held.secret)
	}); err != nil {
		held.locked(func() {
			if held.state == open {
				held.state = opening
			}
		})
		return err
	}
	w.dispatcher.noteQueued()
	signal(w.processesDue)
	return nil
}

// chooseNetwork returns the network that the job gets. All processes in a box share one network, so a job can have a
// narrower one only while it is alone there.
func (v *workspaceUse) chooseNetwork(asked job.Network) (job.Network, error) {
	held, name := v.held, v.attempt.Job.Workspace
	chosen, narrower, err := narrow(v.attempt.Network, asked)
	if err != nil {
		return chosen, fmt.Errorf("the workspace %s has the network of its first job, %w", name, err)
	}
	held.locked(func() {
		switch {
		case held.narrowed:
			err = fmt.Errorf("a job with a narrower network is running in the workspace %s, and nothing can start beside it", name)
		case narrower && held.count(isRunning) == 1:
			held.narrowed, v.narrowed = true, true
		}
	})
	if err != nil || !narrower {
		return chosen, err
	}
	others := !v.narrowed
	if !others && !v.opens() {
		others, err = held.box.HasProcesses()
	}
	if others {
		err = fmt.Errorf("the job's narrower network cannot be enforced while other processes run in the workspace %s; end them, or fork it", name)
	}
	return chosen, err
}

// narrow returns the network of a job that asks for one in a workspace that has another.
func narrow(workspace, asked job.Network) (chosen job.Network, narrower bool, err error) {
	if asked.Mode != job.NetworkFiltered {
		narrower = asked.Mode == job.NetworkNone && workspace.Open()
		if narrower {
			return asked, true, nil
		}
		return workspace, false, nil
	}
	// Both were checked when their jobs were submitted.
	outer, _ := hostrule.ParseAllow(workspace.Allow)
	inner, _ := hostrule.ParseAllow(asked.Allow)
	if entry, wider := inner.Exceeds(outer); wider {
		return chosen, false, fmt.Errorf("which does not allow %s; it allows %.300s", entry, strings.Join(workspace.Allow, ", "))
	}
	_, narrower = outer.Exceeds(inner)
	denials := slices.DeleteFunc(slices.Clone(asked.Deny), func(entry string) bool { return slices.Contains(workspace.Deny, entry) })
	asked.Deny = slices.Concat(workspace.Deny, denials)
	return asked, narrower || len(denials) > 0, nil
}
