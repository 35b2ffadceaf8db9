package grade

import (
	"context"
	"fmt"
	"maps"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/job"
)

// RunReferences runs the reference solution of each Unanswered problem, as a job of its own with the image, packages,
// labels and priority of shared. Unless regrade is set, it uses the jobs of an earlier run. It calls done for each problem.
func (e *Evaluation) RunReferences(ctx context.Context, c *client.Client, shared job.Job, regrade bool, done func()) error {
	c = c.WithBlobs()
	labels := map[string]string{"problem": e.name}
	maps.Copy(labels, shared.Labels)
	labels["references"] = digest(labels)
	earlier, err := earlierReferences(ctx, c, labels["references"], regrade)
	if err != nil {
		return err
	}
	for tasks := e.Unanswered(); len(tasks) > 0; {
		jobs := make([]job.Job, len(tasks))
		for i, task := range tasks {
			j := e.ReferenceJob(task, e.options)
			j.Image, j.Packages, j.Labels = shared.Image, shared.Packages, map[string]string{"reference": task}
			maps.Copy(j.Labels, labels)
			j.Key = digest(j)
			j.Priority = shared.Priority
			jobs[i] = j
		}
		batch, err := submitReferences(ctx, c, jobs, earlier)
		if err != nil {
			return err
		}
		var again []string
		for result, err := range c.WaitBatch(ctx, batch) {
			if err != nil {
				return err
			}
			if e.Answer(tasks[0], result, e.options) {
				again = append(again, tasks[0])
			} else {
				done()
			}
			tasks = tasks[1:]
		}
		tasks = again
	}
	return nil
}

// submitReferences submits the jobs that have no earlier one, and returns the ids of all. Each job's Key is its
// fingerprint.
func submitReferences(ctx context.Context, c *client.Client, jobs []job.Job, earlier map[string]earlierJob) (all client.Batch, err error) {
	var pending []job.Job
	run := job.NewID()
	for _, j := range jobs {
		id := earlier[j.Key].id
		if all.Jobs = append(all.Jobs, id); id.IsZero() {
			j.Key = fmt.Sprintf("reference/%s/%s", j.Key, run)
			pending = append(pending, j)
		}
	}
	if len(pending) == 0 {
		return all, nil
	}
	submitted, err := c.SubmitBatch(ctx, pending)
	if err != nil {
		return all, err
	}
	all.ID = submitted.ID
	for i, id := range all.Jobs {
		if id.IsZero() {
			all.Jobs[i], submitted.Jobs = submitted.Jobs[0], submitted.Jobs[1:]
		}
	}
	return all, nil
}

// earlierReferences returns the reference jobs that can be used again, which with regrade is none. One that ran out of
// memory counts, since it leads to the next, with more.
func earlierReferences(ctx context.Context, c *client.Client, label string, regrade bool) (map[string]earlierJob, error) {
	if regrade {
		return nil, nil
	}
	return findEarlierJobs(ctx, c, "references", label, func(r job.Result) bool { return r.Status == job.Succeeded || r.Status == job.OutOfMemory })
}
