package grade

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/job"
)

// Run tracks an assignment from submission to results.
type Run struct {
	Assignment
	// Batch has the jobs to wait for. Reused is how many of them an earlier run submitted, and FromTiming how many
	// are those of Timed.
	Batch              client.Batch
	Reused, FromTiming int

	rows []Row
	// fingerprints holds, for each row, a hash of everything that decides its result. A job with the same fingerprint
	// can be reused.
	fingerprints []string
	labels       map[string]string
}

// Prepare reads and validates every entry. It does not need a connection to the fleet.
func (a Assignment) Prepare() (*Run, error) {
	r := &Run{Assignment: a, labels: map[string]string{"problem": a.Problem}}
	maps.Copy(r.labels, a.Shared.Labels)
	withoutTests := a.Shared
	withoutTests.Tests, withoutTests.Priority = nil, ""
	parts := append([]string{a.Problem, digest(withoutTests)}, a.scope...)
	for _, t := range a.Shared.Tests {
		// Test data is hashed directly, because encoding it as JSON would copy it several times.
		parts = append(parts, hashOf(t.Stdin, t.StdinBlob), hashOf(t.Expected, t.ExpectedBlob))
		t.Stdin, t.Expected, t.StdinBlob, t.ExpectedBlob = "", "", nil, nil
		parts = append(parts, digest(t))
	}
	r.labels["grading"] = digest(parts)
	probe, _ := r.job(Entry{Job: job.Job{Cmd: ":"}})
	if err := probe.Validate(); err != nil {
		return nil, err
	}

	firstWith := map[string]int{}
	for e, err := range a.entries {
		if err != nil {
			return nil, err
		}
		row := Row{Submission: e.Name, Task: e.task, Expected: e.expectation.label, expectation: e.expectation, program: e.program}
		row.Entry, row.Flags, row.scoreLimit = e.entry, e.flags, e.scoreLimit
		j, fingerprint := r.job(e)
		if e.skipErr == nil {
			e.skipErr = j.Validate()
		}
		if e.skipErr != nil {
			row.Skipped = e.skipErr.Error()
		} else if first, seen := firstWith[e.codeHash]; !seen {
			row.CodeSHA256, firstWith[e.codeHash] = e.codeHash, len(r.rows)
		} else if row.CodeSHA256, row.IdenticalTo = e.codeHash, r.rows[first].Submission; r.rows[first].IdenticalTo == "" {
			r.rows[first].IdenticalTo = e.Name
		}
		if row.Skipped == "" {
			row.CPULimit, row.finish = j.Limits.CPU, e.finish
			r.useTimingJob(&row)
		}
		r.rows, r.fingerprints = append(r.rows, row), append(r.fingerprints, fingerprint)
	}
	return r, nil
}

// useTimingJob gives a row the job that timed the same submission, if the time limit would have stopped none of its
// tests. Otherwise the row is to get a job under that limit.
func (r *Run) useTimingJob(row *Row) {
	for _, timed := range r.Timed {
		if timed.Submission == row.Submission && timed.program == row.program && len(timed.Tests) >= len(r.Shared.Tests) &&
			timed.passesWithin(r.Shared.Limits.CPU) {
			row.ID, row.CPULimit = timed.ID, timed.CPULimit
			r.FromTiming++
			return
		}
	}
}

// Len is the number of submissions.
func (r *Run) Len() int { return len(r.rows) }

func (r *Run) job(e Entry) (j job.Job, fingerprint string) {
	j = e.Job
	j.Limits, j.SameTests, j.Labels = cmp.Or(r.Shared.Limits, j.Limits), len(r.Shared.Tests) > 0, map[string]string{"submission": e.Name}
	j.Image, j.Packages = r.Shared.Image, r.Shared.Packages
	maps.Copy(j.Labels, r.labels)
	fingerprint = digest(j)
	j.Priority = r.Shared.Priority
	return j, fingerprint
}

// Submit enqueues the entries that have no reusable job from an earlier run. With regrade it looks for none.
func (r *Run) Submit(ctx context.Context, c *client.Client, regrade bool) error {
	if !regrade {
		if err := r.reuseEarlierJobs(ctx, c); err != nil {
			return fmt.Errorf("look for earlier results: %w", err)
		}
	}
	var pending []int
	for i, row := range r.rows {
		if row.Skipped == "" && row.ID.IsZero() {
			pending = append(pending, i)
		}
	}
	if len(pending) > 0 {
		batch, err := c.SubmitSeq(ctx, r.jobs(pending, job.NewID()))
		if err != nil {
			return err
		}
		r.Batch.ID = batch.ID
		for n, i := range pending {
			r.rows[i].ID = batch.Jobs[n]
		}
	}
	for _, row := range r.rows {
		if row.Skipped == "" {
			r.Batch.Jobs = append(r.Batch.Jobs, row.ID)
		}
	}
	r.Reused = len(r.Batch.Jobs) - len(pending) - r.FromTiming
	return nil
}

// jobs yields the jobs of the pending rows. The first job carries the test data, and the others refer to it with
// SameTests.
func (r *Run) jobs(pending []int, run job.ID) iter.Seq2[job.Job, error] {
	return func(yield func(job.Job, error) bool) {
		i, n := -1, 0
		for e, err := range r.entries {
			if i++; err == nil && i != pending[n] {
				continue
			}
			j, fingerprint := r.job(e)
			if err == nil && fingerprint != r.fingerprints[i] {
				break
			} else if j.Key = fmt.Sprintf("grade/%s/%s/%d", fingerprint, run, i); n == 0 && j.SameTests {
				j.SameTests, j.Tests, j.Groups, j.Checker = false, r.Shared.Tests, r.Shared.Groups, r.Shared.Checker
			}
			if n++; !yield(j, err) || err != nil || n == len(pending) {
				return
			}
		}
		yield(job.Job{}, fmt.Errorf("%s changed while it was read; nothing was enqueued", r.rows[pending[n]].Submission))
	}
}

// reuseEarlierJobs gives each row the newest job with the same fingerprint, if that job has a valid verdict or has not
// ended yet.
func (r *Run) reuseEarlierJobs(ctx context.Context, c *client.Client) error {
	ids, err := c.Find(ctx, job.Filter{Labels: map[string]string{"grading": r.labels["grading"]}})
	if err != nil {
		return err
	}
	newest := map[string]job.ID{}
	for result, err := range c.Results(ctx, ids) {
		if err != nil {
			return err
		}
		fingerprint, _, _ := strings.Cut(strings.TrimPrefix(result.Key, "grade/"), "/")
		if newest[fingerprint] = result.ID; result.Status.Ended() && !hasValidVerdict(result.Grade) {
			delete(newest, fingerprint)
		} else if !result.Batch.IsZero() {
			r.Batch.ID = result.Batch
		}
	}
	for i, fingerprint := range r.fingerprints {
		if r.rows[i].Skipped == "" && r.rows[i].ID.IsZero() {
			r.rows[i].ID = newest[fingerprint]
		}
	}
	return nil
}

// hasValidVerdict reports whether a grade has a verdict and no judge error.
func hasValidVerdict(g job.Grade) bool {
	return g.Verdict != "" && g.Verdict != job.JudgeError && !slices.ContainsFunc(g.Tests, isJudgeError)
}

func isJudgeError(t job.TestResult) bool { return t.Verdict == job.JudgeError }

// Rows yields each submission's row in order, once its job has ended. An error ends the sequence.
func (r *Run) Rows(ctx context.Context, c *client.Client) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		next, stop := iter.Pull2(c.WaitBatch(ctx, r.Batch))
		defer stop()
		for _, row := range r.rows {
			var err error
			if row.Skipped == "" {
				var result job.Result
				result, err, _ = next()
				if row.fill(result); row.finish != nil {
					row.finish(&row, result)
				}
			}
			if !yield(row, err) || err != nil {
				return
			}
		}
	}
}
