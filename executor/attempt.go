package executor

import (
	"context"
	"fmt"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

// attempt takes one task through its phases.
type attempt struct {
	*Executor
	Task
	sink Sink
}

func (a *attempt) run(ctx context.Context) (job.Outcome, error) {
	fresh := a.Job.Isolation == job.Fresh
	b, err := a.pool.acquire(ctx, a.shape(), a.Tenant, fresh)
	if err != nil {
		return job.Outcome{}, fmt.Errorf("%w: %w", ErrNotStarted, err)
	}
	argv, code := a.Runtime.command(a.Job)
	b.put(code)
	exit, err := a.exec(ctx, b, job.PhaseRun, argv)
	if err != nil {
		return a.autopsy(ctx, b, err)
	}
	// The engine's mark that a box ran out of memory never clears, and would mislead a later autopsy.
	keep := !fresh && exit.Cause != wire.CauseMemory && time.Since(b.greeted) < a.pool.options.MaxAge
	if err := b.awaitReset(); err == nil && keep {
		a.pool.release(b)
	} else {
		a.pool.discard(b)
	}
	if exit.Cause == wire.CauseLease {
		return job.Outcome{}, ErrLease
	}
	return judge(exit, a.Limits), nil
}

func (a *attempt) exec(ctx context.Context, b *box, phase job.Phase, argv []string) (wire.Exit, error) {
	cores, giveBack := a.cores.lend(b.cores, coresFor(a.Limits))
	defer giveBack()
	return b.run(ctx, &exchange{
		request: wire.Exec{
			Argv: argv, Env: a.Runtime.environment(a.Job, a.Limits),
			Wall: time.Duration(a.Limits.Wall), CPU: time.Duration(a.Limits.CPU),
			Output: int64(a.Limits.Output), Processes: a.Limits.Processes, Cores: cores,
		},
		stdin:     a.Job.Stdin,
		output:    func(stream job.Stream, data []byte) { a.sink.Output(phase, stream, data) },
		lease:     a.Lease,
		thenReset: true,
	})
}

// autopsy destroys a box that was lost. The guest shares the job's memory, so its death can be the job's doing.
func (a *attempt) autopsy(ctx context.Context, b *box, err error) (job.Outcome, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	outOfMemory, cause := b.raw.Autopsy(ctx)
	a.pool.destroy(b)
	if !outOfMemory {
		return job.Outcome{}, fmt.Errorf("the box was lost: %w (%s)", err, cause)
	}
	outcome := judge(wire.Exit{Cause: wire.CauseMemory, Signal: "SIGKILL"}, a.Limits)
	outcome.Usage = nil
	return outcome, nil
}
