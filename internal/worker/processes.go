package worker

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/queue"
	"github.com/sandtrail/sandtrail/store"
)

// startProcesses starts the processes that are submitted to this worker's workspaces, until ctx ends.
func (w *Worker) startProcesses(ctx context.Context, life lifetimes) {
	var forwarding sync.WaitGroup
	defer forwarding.Wait()
	submitted, stop := w.Queue.Watch(queue.Processes)
	defer stop()
	forwarding.Go(func() {
		for {
			select {
			case <-submitted:
				signal(w.processesDue)
			case <-ctx.Done():
				return
			}
		}
	})
	w.repeat(ctx, w.Lease/heartbeatsPerLease, w.processesDue, func(ctx context.Context) error {
		if len(w.heldWorkspaces()) == 0 || w.pause.get() != "" || !w.leaseIsFresh() {
			return nil
		}
		flows, err := w.Store.WaitingProcesses(ctx, w.identity())
		for _, f := range flows {
			err = errors.Join(err, w.claimProcess(ctx, life, f))
		}
		return err
	})
}

func (w *Worker) claimProcess(ctx context.Context, life lifetimes, f store.Flow) error {
	token := job.NewID()
	w.lease.track(token)
	w.processCount.Add(1) // A drain waits for the claim too.
	defer w.processCount.Add(-1)
	// If the answer is lost, the heartbeat closes the attempt.
	grant, err := w.Store.StartProcess(ctx, w.ID, f, token)
	if len(grant.Started) == 0 {
		w.lease.untrack(token)
	} else {
		w.intake.noteStarted(grant.Started[0].ID)
		w.runProcess(life, grant.Started[0])
	}
	if w.announceRejected(ctx, grant.Rejected); grant.State == store.FlowUnknown {
		_, err = w.Store.Admit(ctx, w.ID, grant.Question, w.decide)
	}
	if err == nil && grant.State != store.FlowBlocked {
		signal(w.processesDue) // Another may follow.
	}
	return err
}

// runProcess runs a claimed attempt in the background, without a slot.
func (w *Worker) runProcess(life lifetimes, a *store.Attempt) {
	w.processCount.Add(1)
	w.processes.Go(func() {
		defer w.processCount.Add(-1)
		w.awaitLease(life.work)
		w.runAttempt(life, &slot{attempt: a})
		w.lease.untrack(a.Token())
		w.wakeWaiters(life.records, store.Change{ID: a.ID, Batch: a.Batch})
	})
}

// processInput passes what callers send on to a process, and puts it on the record.
type processInput struct {
	control *executor.Control
	sink    sink

	mu       sync.Mutex
	recorder io.WriteCloser
	// room is how many more bytes the record takes, or -1 once the process has ended.
	room int64
}

func newProcessInput(held *workspace, task *executor.Task, sink sink) *processInput {
	task.Control = executor.NewControl(task.Job)
	return &processInput{control: task.Control, sink: sink, recorder: held.box.InputRecorder(sink), room: int64(task.Limits.Output)}
}

var errProcessEnded = errors.New("the process has ended")

// send records an input before the process can act on it.
func (p *processInput) send(ctx context.Context, input job.Input) error {
	if err := input.Validate(); err != nil {
		return err
	} else if err := p.record(input); err != nil {
		return err
	}
	return p.control.Send(ctx, input)
}

func (p *processInput) record(input job.Input) error {
	data := input.Data
	input.Data = nil
	control, _ := json.Marshal(input) // An Input can be encoded.
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.room < 0 {
		return errProcessEnded
	} else if size := int64(len(data) + len(control)); size > p.room {
		return errors.New("the process has been sent as much as its output limit, which bounds its input too")
	}
	if p.room -= int64(len(data) + len(control)); len(data) > 0 {
		_, _ = p.recorder.Write(data) // It never fails.
	}
	if string(control) != "{}" {
		p.sink.Output(job.PhaseRun, job.Control, append(control, '\n'))
	}
	return nil
}

func (p *processInput) close() {
	p.control.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.room = -1
	_ = p.recorder.Close() // It never fails.
}
