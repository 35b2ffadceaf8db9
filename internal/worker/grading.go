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

// gradedBase leaves a graded job that gives only a CPU limit room to use it.
func gradedBase(needs store.Needs, base job.Limits) job.Limits {
	if needs.Graded && needs.Limits.CPU != 0 {
		base.Wall = 3*needs.Limits.CPU + job.Duration(time.Second)
	}
	return base
}

// checkerPlan says where a custom validator runs. If it cannot, the offer says why.
func (w *Worker) checkerPlan(ctx context.Context, needs store.CheckerNeeds) (executor.Plan, store.Offer, error) {
	base := validatorLimits
	base.Wall = max(base.Wall, needs.Limits.CPU)
	asked := store.Needs{Runtime: needs.Runtime, Limits: needs.Limits}
	offer, err := w.decide(ctx, asked)
	if offer.Answer != store.Run {
		offer.Reason = "for the validator, " + offer.Reason
	}
	limits, _ := w.Policy.limits(needs.Limits, base)
	return executor.Plan{Runtime: w.Policy.Runtimes[needs.Runtime], ImageDigest: offer.ImageDigest, Limits: limits}, offer, err
}

// withChecker narrows an offer for a job that has a custom validator, whose box is open beside the job's.
func (w *Worker) withChecker(ctx context.Context, offer store.Offer, needs *store.CheckerNeeds) (store.Offer, error) {
	if needs == nil || offer.Answer != store.Run {
		return offer, nil
	}
	plan, own, err := w.checkerPlan(ctx, *needs)
	if err != nil || own.Answer != store.Run {
		return own, err
	}
	if offer.Memory = max(offer.Memory, own.Memory, offer.Limits.Memory+plan.Limits.Memory); offer.Memory > w.Memory {
		return pass("the job and its validator need %v of memory and the host's budget is %v", offer.Memory, w.Memory), nil
	}
	return offer, nil
}

// equip gives a task what its tests need.
func (w *Worker) equip(ctx context.Context, task *executor.Task, id job.ID) error {
	task.TestData = func(ctx context.Context, hash string) (content string, err error) {
		err = w.persist(ctx, func(ctx context.Context) (err error) {
			content, err = w.Store.TestData(ctx, id, hash)
			return err
		})
		return content, err
	}
	v := task.Job.Checker.Program
	if v == nil {
		return nil
	}
	plan, offer, err := w.checkerPlan(ctx, store.CheckerNeeds{Runtime: v.Runtime, Limits: v.Limits})
	if task.Checker = plan; offer.Answer != store.Run {
		return cmp.Or(err, fmt.Errorf("the worker on %s can no longer run the job: %s", w.Host, offer.Reason))
	}
	return nil
}
