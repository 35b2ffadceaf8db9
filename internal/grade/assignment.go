package grade

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/job"
)

// Assignment is a problem, and the entries to grade on it.
type Assignment struct {
	Problem string
	// Shared has the limits, image, packages, labels and priority of every job, and the tests of those without their own.
	Shared job.Job
	// entries can be ranged over more than once, so that they need not all be in memory.
	entries iter.Seq2[Entry, error]
	// scope narrows the search for earlier results, where there may be very many.
	scope []string
}

// Entry is one submission's job, or the reason that it has none.
type Entry struct {
	Name           string
	Job            job.Job
	fault          error
	task, codeHash string
	expectation    expectation
}

// assign has fill make each submission's job of its files.
func assign(problem string, shared job.Job, l Languages, all []Submission, fill func(Submission, map[string]string, *Entry) error) Assignment {
	return Assignment{Problem: problem, Shared: shared, entries: func(yield func(Entry, error) bool) {
		for _, s := range all {
			e := Entry{Name: strings.ToValidUTF8(s.Name, "\uFFFD")}
			files, err := s.read(l)
			if e.fault = err; err == nil {
				e.codeHash = l.codeHash(files)
				e.fault = fill(s, files, &e)
			}
			if !yield(e, nil) {
				return
			}
		}
	}}
}

// Run is an assignment on its way through a fleet.
type Run struct {
	Assignment
	// Batch has the jobs to wait for. Reused is how many of them an earlier run submitted.
	Batch  client.Batch
	Reused int

	rows []Row
	// marks holds, for each row, a hash of all that decides its result.
	marks  []string
	labels map[string]string
}

func hexSum(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// digest hashes values that JSON can hold.
func digest[T any](value T) string {
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(value)
	return fmt.Sprintf("%x", sum.Sum(nil)[:16])
}

// Prepare reads every entry once, and needs no fleet.
func (a Assignment) Prepare() (*Run, error) {
	r := &Run{Assignment: a, labels: map[string]string{"problem": a.Problem}}
	maps.Copy(r.labels, a.Shared.Labels)
	settled := a.Shared
	settled.Tests, settled.Priority = nil, ""
	parts := append([]string{a.Problem, digest(settled)}, a.scope...)
	for _, t := range a.Shared.Tests {
		// As JSON, large data would be copied several times.
		parts = append(parts, hexSum(t.Stdin), hexSum(t.Expected))
		t.Stdin, t.Expected = "", ""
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
		row := Row{Submission: e.Name, Task: e.task, Expected: e.expectation.label, expectation: e.expectation}
		j, mark := r.job(e)
		if e.fault == nil {
			e.fault = j.Validate()
		}
		if e.fault != nil {
			row.Skipped = e.fault.Error()
		} else if first, seen := firstWith[e.codeHash]; !seen {
			row.CodeSHA256, firstWith[e.codeHash] = e.codeHash, len(r.rows)
		} else if row.CodeSHA256, row.IdenticalTo = e.codeHash, r.rows[first].Submission; r.rows[first].IdenticalTo == "" {
			r.rows[first].IdenticalTo = e.Name
		}
		r.rows, r.marks = append(r.rows, row), append(r.marks, mark)
	}
	return r, nil
}

// Len is the number of submissions.
func (r *Run) Len() int { return len(r.rows) }

func (r *Run) job(e Entry) (j job.Job, mark string) {
	j = e.Job
	j.Limits, j.SameTests, j.Labels = r.Shared.Limits, len(r.Shared.Tests) > 0, map[string]string{"submission": e.Name}
	j.Image, j.Packages = r.Shared.Image, r.Shared.Packages
	maps.Copy(j.Labels, r.labels)
	mark = digest(j)
	j.Priority = r.Shared.Priority
	return j, mark
}

// Submit enqueues the entries that have no job yet, or with regrade, all.
func (r *Run) Submit(ctx context.Context, c *client.Client, regrade bool) error {
	if !regrade {
		if err := r.adopt(ctx, c); err != nil {
			return fmt.Errorf("look for earlier results: %w", err)
		}
	}
	var due []int
	for i, row := range r.rows {
		if row.Skipped == "" && row.ID.IsZero() {
			due = append(due, i)
		}
	}
	if len(due) > 0 {
		batch, err := c.SubmitSeq(ctx, r.jobs(due, job.NewID()))
		if err != nil {
			return err
		}
		r.Batch.ID = batch.ID
		for n, i := range due {
			r.rows[i].ID = batch.Jobs[n]
		}
	}
	for _, row := range r.rows {
		if row.Skipped == "" {
			r.Batch.Jobs = append(r.Batch.Jobs, row.ID)
		}
	}
	r.Reused = len(r.Batch.Jobs) - len(due)
	return nil
}

// jobs yields those of some rows. The first carries the tests for all.
func (r *Run) jobs(due []int, run job.ID) iter.Seq2[job.Job, error] {
	return func(yield func(job.Job, error) bool) {
		i, n := -1, 0
		for e, err := range r.entries {
			if i++; err == nil && i != due[n] {
				continue
			}
			j, mark := r.job(e)
			if err == nil && mark != r.marks[i] {
				break
			} else if j.Key = fmt.Sprintf("grade/%s/%s/%d", mark, run, i); n == 0 && j.SameTests {
				j.SameTests, j.Tests, j.Groups, j.Checker = false, r.Shared.Tests, r.Shared.Groups, r.Shared.Checker
			}
			if n++; !yield(j, err) || err != nil || n == len(due) {
				return
			}
		}
		yield(job.Job{}, fmt.Errorf("%s changed while it was read; nothing was enqueued", r.rows[due[n]].Submission))
	}
}

// adopt finds each row's newest job, if that has a verdict or may still get one.
func (r *Run) adopt(ctx context.Context, c *client.Client) error {
	ids, err := c.Find(ctx, job.Filter{Labels: map[string]string{"grading": r.labels["grading"]}})
	if err != nil {
		return err
	}
	newest := map[string]job.ID{}
	for result, err := range c.Results(ctx, ids) {
		if err != nil {
			return err
		}
		mark, _, _ := strings.Cut(strings.TrimPrefix(result.Key, "grade/"), "/")
		if newest[mark] = result.ID; result.Status.Ended() && !judged(result.Grade) {
			delete(newest, mark)
		} else if !result.Batch.IsZero() {
			r.Batch.ID = result.Batch
		}
	}
	for i, mark := range r.marks {
		if r.rows[i].Skipped == "" {
			r.rows[i].ID = newest[mark]
		}
	}
	return nil
}

// judged reports whether a grade can be relied on.
func judged(g job.Grade) bool {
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
				row.fill(result)
			}
			if !yield(row, err) || err != nil {
				return
			}
		}
	}
}
