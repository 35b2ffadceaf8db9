package grading

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/executor/internal/attempt"
	"github.com/sandtrail/sandtrail/executor/internal/guestconn"
	"github.com/sandtrail/sandtrail/executor/internal/mask"
	"github.com/sandtrail/sandtrail/executor/internal/verdict"
	"github.com/sandtrail/sandtrail/internal/lib/glob"
	"github.com/sandtrail/sandtrail/job"
)

// maxReport bounds one report, which is read in memory.
const maxReport = int64(job.MaxInput)

// reportReader is a sink that takes the JUnit reports out of the files that a job leaves. What it is given
// has been masked already.
type reportReader struct {
	mask.Sink
	pattern string
	// outputs are the job's own patterns, whose files are passed on.
	outputs []string
	run     *testRun
	tests   []job.TestResult
	fault   error
}

func (r *reportReader) Output(phase job.Phase, stream job.Stream, data []byte) {
	if r.Sink.Output(phase, stream, data); phase == job.PhaseRun && stream == job.Stderr {
		r.run.output.add(stream, data)
	}
}

func (r *reportReader) WriteFile(path string, content io.Reader) error {
	wanted := slices.ContainsFunc(r.outputs, func(pattern string) bool { return glob.MatchFile(pattern, path) })
	if glob.MatchFile(r.pattern, path) && r.fault == nil {
		var start strings.Builder
		if _, err := io.Copy(&start, io.LimitReader(content, maxReport+1)); err != nil {
			return err
		}
		r.addReport(path, start.String())
		content = io.MultiReader(strings.NewReader(start.String()), content)
	}
	if wanted {
		return r.Sink.WriteFile(path, content)
	}
	_, err := io.Copy(io.Discard, content) // Every secret in it is counted.
	return err
}

func (r *reportReader) addReport(path, text string) {
	tests, err := verdict.ReadJUnit(text)
	switch r.tests = append(r.tests, tests...); {
	case errors.Is(err, verdict.ErrNotReport):
		return
	case int64(len(text)) > maxReport:
		err = fmt.Errorf("it is larger than %v", job.Size(maxReport))
	case len(r.tests) > job.MaxTests:
		err = fmt.Errorf("there are more than %d test cases", job.MaxTests)
	}
	if err != nil {
		r.tests, r.fault = nil, fmt.Errorf("the report %s cannot be read: %w", path, err)
	}
}

// dropGivenReports removes the reports that come with a job, since they say nothing of this run.
func dropGivenReports(ctx context.Context, config *attempt.Config, pattern string) (err error) {
	isReport := func(name string, content guestconn.Content) bool {
		if clean, _ := job.CleanPath(name); err != nil || !glob.MatchFile(pattern, clean) {
			return false
		}
		var text string
		text, err = guestconn.ReadText(ctx, content, maxReport+1)
		_, fault := verdict.ReadJUnit(text)
		return !errors.Is(fault, verdict.ErrNotReport)
	}
	config.Job.Files, config.Inputs = maps.Clone(config.Job.Files), maps.Clone(config.Inputs)
	maps.DeleteFunc(config.Job.Files, func(name, text string) bool { return isReport(name, guestconn.Text(text)) })
	maps.DeleteFunc(config.Inputs, isReport)
	return attempt.CancelledOr(ctx, err)
}

// runWithReports runs the job once, and takes its tests from the reports that it writes.
func (g *Grader) runWithReports(ctx context.Context, task Task) (job.Outcome, error) {
	j := &task.Program.Job
	r := &reportReader{Sink: task.Sink, run: newTestRun(job.Test{}, newCapture(g.runner.NewSpool))}
	defer r.run.output.close()
	r.pattern, _ = job.CleanPath(j.Checker.JUnit)
	for _, pattern := range j.Outputs {
		clean, _ := job.CleanPath(pattern)
		r.outputs = append(r.outputs, clean)
	}
	j.Outputs = append(slices.Clone(j.Outputs), r.pattern)
	if err := dropGivenReports(ctx, &task.Program, r.pattern); err != nil {
		return job.Outcome{}, err
	}

	a := g.runner.New(task.Program, task.Secrets, r)
	defer a.Close()
	result, err := a.Run(ctx, attempt.ExcludeHostDelay)
	if err != nil || result.Exit == nil {
		return result.Outcome, err
	}
	if err := r.run.recordExit(ctx, *result.Exit, task.Program.Limits, task.Secrets); err != nil {
		return result.Outcome, err
	}
	outcome := r.summarize(task.Secrets)
	outcome.SkippedFiles = slices.DeleteFunc(result.Outcome.SkippedFiles, func(f job.SkippedFile) bool { return f.Path == r.pattern })
	return outcome, nil
}

func (r *reportReader) summarize(secrets *mask.Secrets) job.Outcome {
	o, passed := r.run.outcome, 0.0
	for i, test := range r.tests {
		r.tests[i].Name, r.tests[i].Message, passed = shorten(secrets, test.Name), shorten(secrets, test.Message), passed+test.Score
	}
	o.Grade = job.Grade{Verdict: r.run.verdict, Score: &passed, Tests: r.tests}
	if len(r.tests) > 0 {
		o.MaxScore = new(float64(len(r.tests)))
	}
	switch failure := firstFailure(r.tests); {
	case o.Verdict != job.Accepted && o.Verdict != job.RunTimeError:
	case r.fault != nil:
		o.Verdict, o.Message = job.RunTimeError, r.fault.Error()
	case len(r.tests) == 0:
		o.Verdict, o.Message = job.RunTimeError, strings.TrimSuffix("no JUnit report with a test case matches "+r.pattern+"; "+o.Message, "; ")
	case failure.Verdict != job.Accepted:
		o.Verdict, o.Message = failure.Verdict, fmt.Sprintf("test %s: %s", failure.Name, failure.Message)
	}
	if o.Message = shorten(secrets, o.Message); o.Verdict == job.JudgeError {
		o.Status = job.Error
	} else if o.Verdict != job.Accepted {
		o.Status = job.Failed
	}
	return o
}
