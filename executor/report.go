package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sandtrail/sandtrail/executor/internal/verdict"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

// reports stands behind the masking, and takes the JUnit reports out of the files that a job leaves.
type reports struct {
	Sink
	glob string
	// wanted are the job's own outputs.
	wanted []string
	tests  []job.TestResult
	fault  error
	trial  *trial
}

// matches agrees with the guest, which takes the plain name of a folder for all that is in it.
func matches(glob, name string) bool {
	return glob == "." || strings.HasPrefix(name+"/", glob+"/") || doublestar.MatchUnvalidated(glob, name)
}

func (r *reports) Output(phase job.Phase, stream job.Stream, data []byte) {
	if r.Sink.Output(phase, stream, data); phase == job.PhaseRun && stream == job.Stderr {
		r.trial.output.add(stream, data)
	}
}

func (r *reports) File(path, content string) {
	if slices.ContainsFunc(r.wanted, func(glob string) bool { return matches(glob, path) }) {
		r.Sink.File(path, content)
	}
	if !matches(r.glob, path) || r.fault != nil {
		return
	}
	tests, err := verdict.ReadJUnit(content)
	if r.tests = append(r.tests, tests...); len(r.tests) > job.MaxTests {
		err = fmt.Errorf("there are more than %d test cases", job.MaxTests)
	}
	if err != nil && !errors.Is(err, verdict.ErrNotReport) {
		r.tests, r.fault = nil, fmt.Errorf("the report %s cannot be read: %w", path, err)
	}
}

// gradeReport runs the job once, and makes tests of the reports that it writes.
func (a *attempt) gradeReport(ctx context.Context) (job.Outcome, error) {
	r := &reports{Sink: a.sink.Sink, wanted: a.outputs, trial: newTrial(job.Test{})}
	r.glob, _ = job.CleanPath(a.Job.Checker.JUnit)
	a.sink.Sink, a.outputs = r, append(slices.Clone(a.outputs), r.glob)
	// A report that comes with the job says nothing of this run.
	a.files = slices.DeleteFunc(a.files, func(f file) bool {
		if !matches(r.glob, f.path) {
			return false
		}
		_, err := verdict.ReadJUnit(f.content)
		return !errors.Is(err, verdict.ErrNotReport)
	})
	a.tune = func(e *exchange) { bePatient(e, 0) }
	var exit *wire.Exit
	a.exited = func(e wire.Exit) { exit = &e }

	outcome, err := a.phases(ctx)
	if err != nil || exit == nil {
		return outcome, err
	}
	t := r.trial
	if err := t.note(*exit, a.Limits, a.sink); err != nil {
		return outcome, err
	}
	t.SkippedFiles = slices.DeleteFunc(outcome.SkippedFiles, func(f job.SkippedFile) bool { return f.Path == r.glob })
	return a.summarize(r), nil
}

func (a *attempt) summarize(r *reports) job.Outcome {
	t, passed := r.trial, 0.0
	for i, test := range r.tests {
		r.tests[i].Name, r.tests[i].Message, passed = a.brief(test.Name), a.brief(test.Message), passed+test.Score
	}
	t.Grade = job.Grade{Verdict: t.verdict, Score: &passed, Tests: r.tests}
	if len(r.tests) > 0 {
		t.MaxScore = new(float64(len(r.tests)))
	}
	switch failure := firstFailure(r.tests); {
	case t.verdict != job.Accepted && t.verdict != job.RunTimeError:
	case r.fault != nil:
		t.Verdict, t.Message = job.RunTimeError, r.fault.Error()
	case len(r.tests) == 0:
		t.Verdict, t.Message = job.RunTimeError, strings.TrimSuffix("no JUnit report with a test case matches "+r.glob+"; "+t.Message, "; ")
	case failure.Verdict != job.Accepted:
		t.Verdict, t.Message = failure.Verdict, fmt.Sprintf("test %s: %s", failure.Name, failure.Message)
	}
	if t.Message = a.brief(t.Message); t.Verdict == job.JudgeError {
		t.Status = job.Error
	} else if t.Verdict != job.Accepted {
		t.Status = job.Failed
	}
	return t.Outcome
}
