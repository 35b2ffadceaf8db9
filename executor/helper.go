package executor

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sandtrail/sandtrail/executor/internal/attempt"
	"github.com/sandtrail/sandtrail/executor/internal/mask"
	"github.com/sandtrail/sandtrail/executor/internal/pool"
	"github.com/sandtrail/sandtrail/executor/internal/snapshot"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

// GuestProgram is where every box has the guest program.
const GuestProgram = wire.GuestProgram

// Helper is a box in which something is prepared for a job, such as a checkout or an image. Its steps run one at a time,
// and share the task's limits on setup time and output. It must be closed.
type Helper struct {
	executor *Executor
	box      *pool.Box
	attempt  *attempt.Attempt
	session  *attempt.Session
	secrets  *mask.Secrets
	egress   Egress
	remotes  []string
}

// OpenHelper returns a box with a task's image, limits, Egress, Remotes and ImageUser. Of its job, only the secrets
// matter, which are masked. Plan.ForWorkspace puts its files on a disk.
func (e *Executor) OpenHelper(ctx context.Context, task Task, sink Sink) (*Helper, error) {
	config, set := task.config(), new(mask.Set)
	set.Add(task.Job.Secrets)
	spec := config.BoxSpec(config.Limits, false)
	spec.OnDisk = task.ForWorkspace
	box, err := e.acquireUnused(ctx, spec, task.Tenant)
	if err != nil {
		return nil, attempt.CancelledOr(ctx, fmt.Errorf("%w: %w", ErrNotStarted, err))
	}
	config.Workspace = new(attempt.Workspace)
	config.Workspace.SetBox(box)
	streams, _ := streaming(sink, 0)
	h := &Helper{executor: e, box: box, secrets: set.Masker(), egress: task.Egress}
	for _, remote := range task.Repos.Remotes {
		h.remotes = append(h.remotes, remote.Name)
	}
	h.attempt = e.runner.New(config, h.secrets, streams)
	if h.session, err = h.attempt.Open(ctx); err != nil {
		h.attempt.Close()
		e.pool.Destroy(box)
		return nil, err
	}
	return h, nil
}

// Run returns an Ended unless the step succeeds. With offline, the step has no network. No process outlives it.
func (h *Helper) Run(ctx context.Context, step Step, offline bool) error {
	if offline {
		h.session.SetEgress(nil, nil)
		defer h.session.SetEgress(h.egress, h.remotes)
	}
	err := h.attempt.RunStep(ctx, h.session, step)
	if ended, ok := errors.AsType[Ended](err); ok {
		return Ended{Outcome: h.secrets.Outcome(ended.Outcome)}
	} else if err == nil {
		_, err = h.box.KillProcesses()
	}
	return h.secrets.Err(err)
}

// WriteLayer writes what the steps have changed in the root, as a layer of an OCI image. The box must be on a disk, and
// its ImageUser root.
func (h *Helper) WriteLayer(ctx context.Context, to io.Writer) error {
	err := snapshot.WriteLayer(ctx, h.box, to, h.box.Spec.Disk)
	if _, inBox := errors.AsType[*snapshot.GuestError](err); inBox {
		return setupFailed("what was built cannot be stored: %s", h.secrets.Text(err.Error()))
	}
	return attempt.CancelledOr(ctx, err)
}

// Close returns once nothing in the box is alive.
func (h *Helper) Close() {
	h.session.Close()
	h.attempt.Close()
	h.executor.pool.Destroy(h.box)
}
