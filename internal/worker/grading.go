package worker

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// validatorLimits hold for a custom validator that gives none.
var validatorLimits = job.Limits{Wall: job.Duration(time.Minute), Memory: job.GiB, Processes: 128}

// gradedBase gives a graded job that sets only a CPU limit enough wall time to use it.
func gradedBase(needs store.Requirements, base job.Limits) job.Limits {
	if needs.Graded && needs.Limits.CPU != 0 {
		base.Wall = job.GradedWall(needs.Limits.CPU)
	}
	return base
}

// checkerPlan says where a custom validator runs. If it cannot, the admission says why.
func (w *Worker) checkerPlan(ctx context.Context, b *backend, needs store.CheckerRequirements) (executor.Plan, store.Admission, error) {
	base := validatorLimits
	base.Wall = max(base.Wall, needs.Limits.CPU)
	asked := store.Requirements{Runtime: needs.Runtime, Limits: needs.Limits, ImageDigest: needs.ImageDigest}
	admission, err := w.decideOn(ctx, b, asked)
	if admission.Answer != store.Run {
		admission.Reason = "for the validator, " + admission.Reason
	}
	limits, _ := w.Policy.limits(needs.Limits, base)
	return executor.Plan{Runtime: w.Policy.Runtimes[needs.Runtime], ImageDigest: admission.ImageDigest, Limits: limits}, admission, err
}

// withChecker adjusts the admission of a job that has a custom validator, whose box is open beside the job's.
func (w *Worker) withChecker(ctx context.Context, b *backend, admission store.Admission, needs *store.CheckerRequirements) (store.Admission, error) {
	if needs == nil || admission.Answer != store.Run {
		return admission, nil
	}
	plan, own, err := w.checkerPlan(ctx, b, *needs)
	if err != nil || own.Answer != store.Run {
		return own, err
	}
	if admission.Memory = max(admission.Memory, own.Memory, b.hostMemory(admission.Limits.Memory)+b.hostMemory(plan.Limits.Memory)); admission.Memory > w.Memory {
		return pass("the job and its validator need %v of memory and the host's budget is %v", admission.Memory, w.Memory), nil
	}
	return admission, nil
}

// attachChecker gives a task the plan of its custom validator, if it has one.
func (w *Worker) attachChecker(ctx context.Context, a *store.Attempt, task *executor.Task) error {
	v := task.Job.Checker.Program
	if v == nil {
		return nil
	}
	plan, admission, err := w.checkerPlan(ctx, w.backends.of(a), store.CheckerRequirements{Runtime: v.Runtime, Limits: v.Limits, ImageDigest: a.CheckerImageDigest})
	if task.Checker = plan; admission.Answer != store.Run {
		return cmp.Or(err, fmt.Errorf("the worker on %s can no longer run the job: %s", w.Host, admission.Reason))
	}
	return nil
}
