package executor

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sandtrail/sandtrail/executor/internal/verdict"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

const (
	// keptOutput is how much of each stream of the first failed test is stored as the job's output.
	keptOutput = 64 << 10
	// longestMessage bounds a test's message, and its name if a report gave it.
	longestMessage = 1000
)

// grader takes an attempt through its tests.
type grader struct {
	*attempt
	// program is all that a test's box starts with.
	program   []file
	validator *validator
}

// grade runs a graded job.
func (a *attempt) grade(ctx context.Context) (outcome job.Outcome, err error) {
	sheet := verdict.NewSheet(a.Job)
	if a.Job.Checker.JUnit != "" {
		outcome, err = a.gradeReport(ctx)
	} else {
		outcome, err = (&grader{attempt: a}).runTests(ctx, sheet)
	}
	if early, ok := errors.AsType[ended](err); ok {
		outcome, err = early.Outcome, nil
	}
	switch outcome.Status {
	case job.CompileFailed:
		if outcome.Verdict, outcome.Score = job.CompileError, new(0.0); a.Job.Checker.JUnit == "" {
			outcome.MaxScore = new(sheet.MaxScore())
		}
	case job.Error:
		outcome.Verdict = job.JudgeError
	default:
	}
	return outcome, err
}

func judgeFault(format string, args ...any) error {
	return ended{job.Outcome{Status: job.Error, Message: fmt.Sprintf(format, args...)}}
}

func (g *grader) runTests(ctx context.Context, sheet *verdict.Sheet) (outcome job.Outcome, err error) {
	// Buffered output is much faster, and is what a submission gets from any other judge.
	g.Runtime.Env = slices.DeleteFunc(slices.Clone(g.Runtime.Env), func(entry string) bool { return entry == "PYTHONUNBUFFERED=1" })
	if g.program, err = g.build(ctx); err != nil {
		return outcome, err
	}
	if g.Job.Checker.Program != nil {
		if g.validator, err = g.buildValidator(ctx); err != nil {
			return outcome, err
		}
	}
	var (
		results []job.TestResult
		total   job.Usage
		bounded = true
	)
	outcome = job.Outcome{Status: job.Succeeded, ExitCode: new(0)}
	for i, test := range sheet.Due() {
		t, err := g.try(ctx, test)
		if err != nil {
			return job.Outcome{}, err
		}
		result := job.TestResult{Name: cmp.Or(test.Name, strconv.Itoa(i+1)), Verdict: t.verdict, Usage: t.Usage, Message: g.brief(t.Message)}
		if t.verdict == job.Accepted {
			result.Score, bounded = t.score, bounded && !t.scoreGiven
		} else if outcome.Status == job.Succeeded {
			outcome = t.Outcome
			outcome.Status, outcome.Message = job.Failed, fmt.Sprintf("test %s: %s", result.Name, result.Message)
			g.keepOutput(t)
		}
		if t.Usage != nil {
			total = job.Usage{WallMS: total.WallMS + t.Usage.WallMS, CPUMS: total.CPUMS + t.Usage.CPUMS, MemoryBytes: max(total.MemoryBytes, t.Usage.MemoryBytes)}
		}
		sheet.Note(i, result)
		if results = append(results, result); t.hopeless {
			break
		}
	}
	outcome.Usage = &total
	outcome.Grade = job.Grade{Verdict: firstFailure(results).Verdict, Score: new(sheet.Score()), Tests: results, CheckerImageDigest: g.Checker.ImageDigest}
	if bounded {
		outcome.MaxScore = new(sheet.MaxScore())
	}
	if outcome.Verdict == job.JudgeError {
		outcome.Status = job.Error
	}
	return outcome, nil
}

func firstFailure(results []job.TestResult) job.TestResult {
	if at := slices.IndexFunc(results, func(t job.TestResult) bool { return t.Verdict != job.Accepted }); at >= 0 {
		return results[at]
	}
	return job.TestResult{Verdict: job.Accepted}
}

// brief masks a message before it cuts it, or a part of a secret could be left.
func (a *attempt) brief(message string) string {
	return strings.ToValidUTF8(verdict.Head(a.sink.text(message), longestMessage), "\uFFFD")
}

func (g *grader) keepOutput(t *trial) {
	for _, stream := range []job.Stream{job.Stdout, job.Stderr} {
		if data := t.output[stream].String(); data != "" {
			g.sink.Output(job.PhaseRun, stream, []byte(verdict.Head(data, keptOutput)))
		}
	}
	g.sink.endPhase(true)
}

// build runs the setup scripts and the compiler, and returns the files that they leave.
func (a *attempt) build(ctx context.Context) (files []file, err error) {
	if files = a.files; a.setups != nil {
		files, err = a.setUp(ctx)
	}
	if err != nil || a.compile == nil {
		return files, err
	}
	built, err := a.compileApart(ctx, files)
	return slices.Concat(files, built), err
}

func (a *attempt) setUp(ctx context.Context) (files []file, err error) {
	s, err := a.openOwn(ctx)
	if err != nil {
		return nil, err
	}
	defer s.close()
	s.box.put(a.files)
	for _, setup := range a.setups {
		if err := a.step(ctx, s, job.PhaseSetup, setup); err != nil {
			return nil, err
		}
	}
	skipped, err := s.box.get(wire.Get{Globs: []string{"."}}, func(f file) { files = append(files, f) })
	if at := slices.IndexFunc(skipped, func(f job.SkippedFile) bool { return f.Path != "." }); at >= 0 {
		message := fmt.Sprintf("what setup left cannot be copied for each test: %s: %s", skipped[at].Path, skipped[at].Reason)
		return nil, ended{job.Outcome{Status: job.SetupFailed, Message: message}}
	}
	return files, err
}

// load replaces the hashes in a test by their contents.
func (g *grader) load(ctx context.Context, test *job.Test) error {
	for _, field := range []*string{&test.Stdin, &test.Expected} {
		hash := *field
		if g.TestData == nil || hash == "" {
			continue
		}
		found, err := g.kept.get(ctx, cacheKey{g.Tenant, hash}, func() ([]file, error) {
			content, err := g.TestData(ctx, hash)
			if err == nil && fmt.Sprintf("%x", sha256.Sum256([]byte(content))) != hash {
				err = judgeFault("the stored test data %s does not have its recorded hash", hash)
			}
			return []file{{content: content}}, err
		})
		if err != nil {
			return err
		}
		*field = found[0].content
	}
	return nil
}

// try runs one test in a clean box, which never holds its answer.
func (g *grader) try(ctx context.Context, test job.Test) (*trial, error) {
	if err := g.load(ctx, &test); err != nil {
		return nil, err
	}
	t := newTrial(test)
	if g.Job.Checker.Interactive {
		return t, g.converse(ctx, t)
	}
	s, err := g.openOwn(ctx)
	if err != nil {
		return nil, err
	}
	s.box.put(g.program)
	g.tune = func(e *exchange) {
		e.stdin, e.output = test.Stdin, t.output.add
		bePatient(e, 0)
	}
	exit, err := s.exec(ctx, job.PhaseRun, slices.Concat(g.run, test.Args), true)
	if s.close(); err == nil {
		err = t.note(exit, g.Limits, g.sink)
	}
	switch {
	case err != nil || t.verdict != job.Accepted:
	case g.validator != nil:
		err = g.validator.check(ctx, t)
	default:
		g.compare(t)
	}
	return t, err
}

func (g *grader) compare(t *trial) {
	checker, _ := g.Job.Checker.With(t.test.CheckerArgs)
	output := t.output[job.Stdout].String()
	if t.Message = verdict.Compare(checker, t.test.Expected, output); t.Message == "" {
		return
	}
	// The message quotes parts of words, in which a secret would no longer be found.
	if t.verdict = job.WrongAnswer; len(g.sink.secrets) > 0 {
		t.Message = cmp.Or(verdict.Compare(checker, g.sink.text(t.test.Expected), g.sink.text(output)), "the output differs in a secret")
	}
}
