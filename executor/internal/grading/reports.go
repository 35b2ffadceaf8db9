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
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/glob"
	"github.com/sandtrail/sandtrail/job"
)

// maxReport bounds one report, which is read in memory.
const maxReport = int64(job.MaxInput)

// reportReader is a sink that takes the JUnit reports out of the files that a job leaves, or its report out of its
// standard output. What it is given has been masked already.
type reportReader struct {
	mask.Sink
	// pattern is empty if the report is on standard output.
	pattern      string
	stdout       strings.Builder
	listed       []job.TestCase
	notices      []string
	compileError string
	// outputs are the job's own patterns, whose files are passed on.
	outputs []string
	run     *testRun
	tests   []job.TestResult
	fault   error
}

func (r *reportReader) Output(phase job.Phase, stream job.Stream, data []byte) {
	if r.Sink.Output(phase, stream, data); phase == job.PhaseRun && stream == job.Stderr {
		r.run.output.add(stream, data)
	} else if phase == job.PhaseRun && r.pattern == "" && int64(r.stdout.Len()) <= maxReport {
		r.stdout.Write(data)
	}
}

func (r *reportReader) WriteFile(path string, content io.Reader) error {
	wanted := slices.ContainsFunc(r.outputs, func(pattern string) bool { return glob.MatchFile(pattern, path) })
	if r.pattern != "" && glob.MatchFile(r.pattern, path) && r.fault == nil {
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

func (r *reportReader) readStdout() {
	report, err := verdict.ReadStdoutReport(r.stdout.String())
	if int64(r.stdout.Len()) > maxReport {
		err = fmt.Errorf("it is larger than %v", job.Size(maxReport))
	}
	if r.tests, r.notices, r.compileError = report.Tests, report.Notices, report.CompileError; err != nil {
		r.fault = fmt.Errorf("the report on standard output cannot be read: %w", err)
	} else if r.compileError != "" {
		r.Sink.Output(job.PhaseCompile, job.Stderr, []byte(r.compileError))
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
	r := &reportReader{Sink: task.Sink, listed: j.TestCases, run: newTestRun(job.Test{}, newCapture(g.runner.NewSpool))}
	defer r.run.output.close()
	for _, pattern := range j.Outputs {
		clean, _ := job.CleanPath(pattern)
		r.outputs = append(r.outputs, clean)
	}
	if !j.Checker.StdoutReport {
		r.pattern, _ = job.CleanPath(j.Checker.JUnit)
		j.Outputs = append(slices.Clone(j.Outputs), r.pattern)
		if err := dropGivenReports(ctx, &task.Program, r.pattern); err != nil {
			return job.Outcome{}, err
		}
		if repos := &task.Program.Repos; len(repos.Checkouts) > 0 { // A report may have been committed.
			const remove = `shopt -s globstar dotglob; IFS=; rm -rf -- $1`
			repos.Lifecycle = append(slices.Clip(repos.Lifecycle), []attempt.Step{{
				Name: "removing old reports", Argv: []string{"bash", "-c", remove, "bash", r.pattern}, Dir: wire.Sandbox,
			}})
		}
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
	if j.Checker.StdoutReport {
		r.readStdout()
	}
	outcome := r.summarize(task.Secrets)
	outcome.SkippedFiles = slices.DeleteFunc(result.Outcome.SkippedFiles, func(f job.SkippedFile) bool { return f.Path == r.pattern })
	return outcome, nil
}

// overall returns the verdict and message of the run as a whole, and whether they come before any test's.
func (r *reportReader) overall() (v job.Verdict, message string, decisive bool) {
	switch v, message = r.run.verdict, r.run.outcome.Message; {
	case v != job.Accepted && v != job.RunTimeError:
		return v, message, true
	case r.fault != nil:
		return job.RunTimeError, r.fault.Error(), true
	case r.compileError != "":
		return job.CompileError, "the code does not compile", true
	case len(r.tests) == 0 && r.pattern == "":
		return job.RunTimeError, strings.TrimSuffix("no test was reported; "+message, "; "), true
	case len(r.tests) == 0:
		return job.RunTimeError, strings.TrimSuffix("no JUnit report with a test case matches "+r.pattern+"; "+message, "; "), true
	}
	return v, message, false
}

func (r *reportReader) summarize(secrets *mask.Secrets) job.Outcome {
	o, score := r.run.outcome, 0.0
	var decisive bool
	o.Verdict, o.Message, decisive = r.overall()
	for i, test := range r.tests {
		r.tests[i].Name = shorten(secrets, test.Name)
	}
	if r.listed != nil {
		r.applyTestCases(o.Verdict, o.Message)
		o.MaxScore = new(verdict.TotalWorth(r.listed))
	} else if len(r.tests) > 0 {
		o.MaxScore = new(float64(len(r.tests)))
	}
	for i, test := range r.tests {
		r.tests[i].Message, score = shorten(secrets, test.Message), score+test.Score
	}
	for _, notice := range r.notices {
		o.Notices = append(o.Notices, shorten(secrets, notice))
	}
	o.Score, o.Tests = &score, r.tests
	if failure := firstFailure(r.tests); !decisive && failure.Verdict != job.Accepted {
		o.Verdict, o.Message = failure.Verdict, fmt.Sprintf("test %s: %s", failure.Name, failure.Message)
	}
	switch o.Message = shorten(secrets, o.Message); o.Verdict {
	case job.Accepted:
	case job.JudgeError:
		o.Status = job.Error
	case job.CompileError:
		o.Status = job.CompileFailed
	default:
		o.Status = job.Failed
	}
	return o
}

// applyTestCases replaces the reported tests by the listed ones. cause is the verdict of the job as a whole, and says why
// a test may be missing.
func (r *reportReader) applyTestCases(cause job.Verdict, message string) {
	missing := job.TestResult{Verdict: cause, Message: "the test did not run: " + message}
	if cause == job.Accepted || cause == job.RunTimeError && len(r.tests) > 0 {
		missing = job.TestResult{Verdict: job.RunTimeError, Message: "the test is missing from the report"}
	}
	var extra []string
	if r.tests, extra = verdict.MatchTestCases(r.listed, r.tests, missing); len(extra) > 0 {
		const few = 3
		examples := strings.Join(extra[:min(len(extra), few)], ", ")
		r.notices = append(r.notices, fmt.Sprintf("ignored tests that are not on the list (%d), such as %s", len(extra), examples))
	}
}
