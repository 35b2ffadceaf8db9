package grading

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"

	"github.com/sandtrail/sandtrail/executor/internal/attempt"
	"github.com/sandtrail/sandtrail/executor/internal/guestconn"
	"github.com/sandtrail/sandtrail/executor/internal/verdict"
	"github.com/sandtrail/sandtrail/job"
)

// maxKeptOutput is how much of each stream of the first failed test is stored as the job's output.
const maxKeptOutput = 64 << 10

// submission is a job's program, built and ready for its tests.
type submission struct {
	task    Task
	cache   *fileCache
	attempt *attempt.Attempt
	// files is all that a test's box starts with.
	files []guestconn.File
	// validator is nil if output is compared with the expected answer.
	validator *validator
}

func (g *Grader) runTests(ctx context.Context, task Task, sheet *verdict.Sheet) (outcome job.Outcome, err error) {
	// Buffered output is much faster, and is what a submission gets from any other judge.
	runtime := &task.Program.Runtime
	runtime.Env = slices.DeleteFunc(slices.Clone(runtime.Env), func(entry string) bool { return entry == "PYTHONUNBUFFERED=1" })
	s := &submission{task: task, cache: g.cache, attempt: g.runner.New(task.Program, task.Secrets, task.Sink)}
	if s.files, err = s.attempt.Build(ctx); err != nil {
		return outcome, err
	}
	if task.Program.Job.Checker.Program != nil {
		if s.validator, err = g.buildValidator(ctx, task); err != nil {
			return outcome, err
		}
	}
	return s.runAll(ctx, sheet)
}

func (s *submission) runAll(ctx context.Context, sheet *verdict.Sheet) (job.Outcome, error) {
	var (
		results       []job.TestResult
		total         job.Usage
		maxScoreKnown = true
	)
	outcome := job.Outcome{Status: job.Succeeded, ExitCode: new(0)}
	for i, test := range sheet.Due() {
		t, err := s.runTest(ctx, test)
		if err != nil {
			return job.Outcome{}, err
		}
		result := job.TestResult{
			Name: cmp.Or(test.Name, strconv.Itoa(i+1)), Verdict: t.verdict, Usage: t.outcome.Usage, Message: shorten(s.task.Secrets, t.outcome.Message),
		}
		if t.verdict == job.Accepted {
			result.Score, maxScoreKnown = t.score, maxScoreKnown && !t.scoreFromValidator
		} else if outcome.Status == job.Succeeded {
			outcome = t.outcome
			outcome.Status, outcome.Message = job.Failed, fmt.Sprintf("test %s: %s", result.Name, result.Message)
			s.keepOutput(t)
		}
		if used := result.Usage; used != nil {
			total = job.Usage{WallMS: total.WallMS + used.WallMS, CPUMS: total.CPUMS + used.CPUMS, MemoryBytes: max(total.MemoryBytes, used.MemoryBytes)}
		}
		sheet.Note(i, result)
		if results = append(results, result); t.validatorHung {
			break
		}
	}
	outcome.Usage = &total
	outcome.Grade = job.Grade{
		Verdict: firstFailure(results).Verdict, Score: new(sheet.Score()), Tests: results, CheckerImageDigest: s.task.Validator.ImageDigest,
	}
	if maxScoreKnown {
		outcome.MaxScore = new(sheet.MaxScore())
	}
	if outcome.Verdict == job.JudgeError {
		outcome.Status = job.Error
	}
	return outcome, nil
}

// keepOutput stores the start of a test's output as the job's.
func (s *submission) keepOutput(t *testRun) {
	sink := s.task.Secrets.Filter(s.task.Sink)
	for _, stream := range []job.Stream{job.Stdout, job.Stderr} {
		if data := t.output[stream].String(); data != "" {
			sink.Output(job.PhaseRun, stream, []byte(verdict.Head(data, maxKeptOutput)))
		}
	}
	sink.Flush(true)
}

// loadData replaces the hashes in a test by their contents.
func (s *submission) loadData(ctx context.Context, test *job.Test) error {
	for _, field := range []*string{&test.Stdin, &test.Expected} {
		hash := *field
		if s.task.TestData == nil || hash == "" {
			continue
		}
		found, err := s.cache.get(ctx, cacheKey{s.task.Program.Tenant, hash}, func() ([]guestconn.File, error) {
			content, err := s.task.TestData(ctx, hash)
			if err == nil && fmt.Sprintf("%x", sha256.Sum256([]byte(content))) != hash {
				err = judgeError("the stored test data %s does not have its recorded hash", hash)
			}
			return []guestconn.File{{Content: content}}, err
		})
		if err != nil {
			return err
		}
		*field = found[0].Content
	}
	return nil
}

// command returns the command that runs the program for a test.
func (s *submission) command(box *attempt.Session, test job.Test) guestconn.Command {
	return s.attempt.Command(box, slices.Concat(s.attempt.Layout().Run, test.Args), attempt.ExcludeHostDelay)
}

// runTest runs one test in a clean box, which never holds the expected answer.
func (s *submission) runTest(ctx context.Context, test job.Test) (*testRun, error) {
	if err := s.loadData(ctx, &test); err != nil {
		return nil, err
	}
	t := newTestRun(test)
	if s.task.Program.Job.Checker.Interactive {
		return t, s.runInteractive(ctx, t)
	}
	box, err := s.attempt.Open(ctx)
	if err != nil {
		return nil, err
	}
	box.Put(s.files)
	command := s.command(box, test)
	command.Stdin, command.Output = test.Stdin, t.output.add
	exit, err := box.Exec(ctx, command, true)
	if box.Close(); err == nil {
		err = t.recordExit(exit, s.task.Program.Limits, s.task.Secrets)
	}
	switch {
	case err != nil || t.verdict != job.Accepted:
	case s.validator != nil:
		err = s.validator.check(ctx, t)
	default:
		s.compare(t)
	}
	return t, err
}

func (s *submission) compare(t *testRun) {
	checker, _ := s.task.Program.Job.Checker.With(t.test.CheckerArgs)
	output := t.output[job.Stdout].String()
	if t.outcome.Message = verdict.Compare(checker, t.test.Expected, output); t.outcome.Message == "" {
		return
	}
	t.verdict = job.WrongAnswer
	// The message quotes parts of words, in which a secret would no longer be found.
	if secrets := s.task.Secrets; !secrets.Empty() {
		t.outcome.Message = cmp.Or(verdict.Compare(checker, secrets.Text(t.test.Expected), secrets.Text(output)), "the output differs in a secret")
	}
}
