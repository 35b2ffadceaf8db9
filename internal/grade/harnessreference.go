package grade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/job"
)

// ReferenceJob reads a solution from a file, a folder or an archive, and returns the job that runs the tests on it.
func (h *Harness) ReferenceJob(name string) (j job.Job, err error) {
	t, _, err := openTree(name, true)
	if err != nil {
		return j, fmt.Errorf("--reference: %w", err)
	}
	files, _, err := Submission{files: t}.read(h.languages)
	if err == nil && h.suite != nil {
		err = h.suite.SetReference(files, h.FileName)
	}
	if err == nil {
		j, _, err = h.job(files)
	}
	if err != nil {
		return j, fmt.Errorf("--reference %s: %w", name, err)
	}
	j.Labels, j.Priority = map[string]string{"problem": h.name, "reference": baseName(name)}, ""
	maps.Copy(j.Labels, h.Job.Labels)
	j.Labels["references"] = digest(j)
	j.Key, j.Priority = j.Labels["references"], job.Priority(strings.ToLower(string(h.Job.Priority)))
	return j, j.Validate()
}

// RunReference returns the result of a job from ReferenceJob. Unless regrade is set, it uses that of an earlier run.
func RunReference(ctx context.Context, c *client.Client, j job.Job, regrade bool) (result job.Result, err error) {
	earlier, err := earlierReferences(ctx, c, j.Labels["references"], regrade)
	if err != nil {
		return result, err
	}
	batch, err := submitReferences(ctx, c, []job.Job{j}, earlier)
	if err != nil {
		return result, err
	}
	for result, err := range c.WaitBatch(ctx, batch) {
		return result, err
	}
	return result, errors.New("the reference solution's job has no result")
}

// FixTests takes the list of tests from the result of the reference solution, which must have passed them all.
func (h *Harness) FixTests(result job.Result) error {
	var failures []string
	for _, t := range result.Tests {
		if t.Verdict != job.Accepted {
			failures = append(failures, fmt.Sprintf("%s (%s: %s)", t.Name, t.Verdict, t.Message))
		}
	}
	switch {
	case len(failures) > 0:
		return fmt.Errorf("the reference solution must pass every test, but in job %s it fails %s", result.ID, listSome(failures))
	case result.Verdict != job.Accepted:
		cause := strings.TrimSpace(cmp.Or(result.Message, string(result.Status)) + "\n" + result.CompileOutput)
		return fmt.Errorf("the tests could not be run on the reference solution, in job %s: %s", result.ID, cause)
	case h.suite != nil:
		return h.suite.FixTests(result.Stdout)
	}
	for _, t := range result.Tests {
		h.Job.TestCases = append(h.Job.TestCases, job.TestCase{Name: t.Name})
	}
	return nil
}
