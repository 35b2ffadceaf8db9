package grade

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/job"
)

// Run tracks an assignment from submission to results.
type Run struct {
	Assignment
	// Batch has the id of the run's batch, and the jobs to wait for. Reused is how many of them an earlier run submitted, and FromTiming how many
	// are those of Timed.
	Batch              client.Batch
	Reused, FromTiming int

	rows []Row
	// fingerprints holds, for each row, a hash of everything that decides its result. A job with the same fingerprint
	// can be reused.
	fingerprints []string
	labels       map[string]string
}

// gradingLabel is the value of the label grading: a hash of what all of the assignment's jobs share.
func (a Assignment) gradingLabel() string {
	withoutTests := a.Shared
	withoutTests.Tests, withoutTests.Priority = nil, ""
	parts := append([]string{a.Problem, digest(withoutTests)}, a.scope...)
	for _, t := range a.Shared.Tests {
		// Test data is hashed directly, because encoding it as JSON would copy it several times.
		parts = append(parts, hashOf(t.Stdin, t.StdinBlob), hashOf(t.Expected, t.ExpectedBlob))
		t.Stdin, t.Expected, t.StdinBlob, t.ExpectedBlob = "", "", nil, nil
		parts = append(parts, digest(t))
	}
	return digest(parts)
}

// Prepare reads and validates every entry. It does not need a connection to the fleet.
func (a Assignment) Prepare() (*Run, error) {
	r := &Run{Assignment: a, labels: map[string]string{"problem": a.Problem}}
	maps.Copy(r.labels, a.Shared.Labels)
	r.labels["grading"] = a.gradingLabel()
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
		row.Entry, row.Flags, row.scoreLimit, row.work = e.entry, e.flags, e.scoreLimit, e.work
		j, fingerprint := r.job(e)
		if e.skipErr == nil {
			e.skipErr = j.Validate()
		}
		if e.skipErr != nil {
			row.Skipped = e.skipErr.Error()
		} else if first, seen := firstWith[e.codeHash]; !seen {
			row.CodeSHA256, firstWith[e.codeHash] = e.codeHash, len(r.rows)
		} else if e.work.Group != "" && e.work.Group == r.rows[first].work.Group {
			row.CodeSHA256 = e.codeHash
		} else if row.CodeSHA256, row.IdenticalTo = e.codeHash, r.rows[first].Submission; r.rows[first].IdenticalTo == "" {
			r.rows[first].IdenticalTo = e.Name
		}
		if row.Skipped == "" {
			row.CPULimit, row.finish = j.Limits.CPU, e.finish
			r.useTimingJob(&row)
		}
		r.rows, r.fingerprints = append(r.rows, row), append(r.fingerprints, fingerprint)
	}
	if a.Class != nil && len(r.rows) > 0 {
		return r, r.enrol(a.Class)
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

// Len is the number of rows that Rows yields.
func (r *Run) Len() (n int) {
	for _, row := range r.rows {
		if !row.unwanted {
			n++
		}
	}
	return n
}

// Label returns the NAME=VALUE that all of the run's jobs carry, also those that an earlier batch submitted.
func (r *Run) Label() string { return "grading=" + r.labels["grading"] }

func (r *Run) job(e Entry) (j job.Job, fingerprint string) {
	j = e.Job
	j.Limits, j.SameTests, j.Labels = cmp.Or(r.Shared.Limits, j.Limits), len(r.Shared.Tests) > 0, map[string]string{"submission": e.Name}
	j.Image, j.Packages = cmp.Or(r.Shared.Image, j.Image), r.Shared.Packages
	maps.Copy(j.Labels, r.labels)
	if e.work.Student.ID != "" {
		labelStudent(j.Labels, e.work.Student)
		j.Labels["late"] = fmt.Sprint(e.work.Late)
	}
	fingerprint = digest(j)
	j.Priority = r.Shared.Priority
	return j, fingerprint
}

// Submit makes one batch of all current results: it enqueues the entries that have no reusable job from an earlier run,
// and lists the others under their earlier keys. With regrade it reuses none of the rows that are wanted.
func (r *Run) Submit(ctx context.Context, c *client.Client, regrade bool) error {
	if !regrade || r.Len() < len(r.rows) {
		if err := r.reuseEarlierJobs(ctx, c, regrade); err != nil {
			return err
		}
	}
	var records []job.Job
	if r.Class != nil {
		records = r.records()
	}
	var members []int
	run, places := job.NewID(), map[string]int{}
	for i := range r.rows {
		row := &r.rows[i]
		if row.Skipped != "" || !row.ID.IsZero() || row.unwanted && row.key == "" {
			continue
		}
		if row.key == "" {
			row.key = fmt.Sprintf("grade/%s/%s/%d", r.fingerprints[i], run, i)
		} else if !row.unwanted {
			r.Reused++
		}
		// A submission that is named twice has one earlier job.
		if _, listed := places[row.key]; !listed {
			places[row.key], members = len(records)+len(members), append(members, i)
		}
	}
	var batch client.Batch
	if len(records)+len(members) > 0 {
		var err error
		if batch, err = c.SubmitSeq(ctx, r.jobs(records, members)); err != nil {
			return err
		}
	}
	r.Batch.ID = batch.ID
	for i := range r.rows {
		if row := &r.rows[i]; row.Skipped == "" && !row.unwanted {
			if row.key != "" {
				row.ID = batch.Jobs[places[row.key]]
			}
			r.Batch.Jobs = append(r.Batch.Jobs, row.ID)
		}
	}
	return nil
}

// jobs yields the records, and then the jobs of the rows that are members of the batch. The first of those carries the
// test data, and the others refer to it with SameTests.
func (r *Run) jobs(records []job.Job, members []int) iter.Seq2[job.Job, error] {
	return func(yield func(job.Job, error) bool) {
		for _, j := range records {
			if !yield(j, nil) {
				return
			}
		}
		if len(members) == 0 {
			return
		}
		i, n := -1, 0
		for e, err := range r.entries {
			if i++; err == nil && i != members[n] {
				continue
			}
			j, fingerprint := r.job(e)
			if err == nil && fingerprint != r.fingerprints[i] {
				break
			} else if j.Key = r.rows[members[n]].key; n == 0 && j.SameTests {
				j.SameTests, j.Tests, j.Groups, j.Checker = false, r.Shared.Tests, r.Shared.Groups, r.Shared.Checker
			}
			if n++; !yield(j, err) || err != nil || n == len(members) {
				return
			}
		}
		yield(job.Job{}, fmt.Errorf("%s changed while it was read; nothing was enqueued", r.rows[members[n]].Submission))
	}
}

// reuseEarlierJobs gives each row the key of the newest job with the same fingerprint, if that job has a valid verdict
// or has not ended yet.
func (r *Run) reuseEarlierJobs(ctx context.Context, c *client.Client, regrade bool) error {
	newest, err := findEarlierJobs(ctx, c, "grading", r.labels["grading"], func(result job.Result) bool { return hasValidVerdict(result.Grade) })
	if err != nil {
		return err
	}
	for i, fingerprint := range r.fingerprints {
		if row := &r.rows[i]; row.Skipped == "" && row.ID.IsZero() && (!regrade || row.unwanted) {
			row.key = newest[fingerprint].key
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
			if row.unwanted {
				continue
			} else if row.Skipped == "" {
				var result job.Result
				result, err, _ = next()
				if row.fill(result); row.finish != nil {
					row.finish(&row, result)
				}
			}
			if row.adjust(); !yield(row, err) || err != nil {
				return
			}
		}
	}
}
