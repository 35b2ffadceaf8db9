package grading

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sandtrail/sandtrail/executor/internal/attempt"
	"github.com/sandtrail/sandtrail/executor/internal/guestconn"
	"github.com/sandtrail/sandtrail/executor/internal/mask"
	"github.com/sandtrail/sandtrail/executor/internal/verdict"
	"github.com/sandtrail/sandtrail/job"
)

const (
	// maxKeptOutput is how much of each stream of the first failed test is stored as the job's output.
	maxKeptOutput = 64 << 10
	// A failed test's result has maxExcerpt of each stream, until those of the job come to maxExcerpts.
	maxExcerpt  = 2 << 10
	maxExcerpts = 256 << 10
)

// submission is a job's program, built and ready for its tests.
type submission struct {
	task    Task
	runner  *attempt.Runner
	attempt *attempt.Attempt
	// files is all that a test's box starts with.
	files []guestconn.File
	// validator is nil if output is compared with the expected answer.
	validator *validator
}

func (g *Grader) runTests(ctx context.Context, task Task, sheet *verdict.ScoreSheet) (outcome job.Outcome, err error) {
	// Buffered output is much faster, and is what a submission gets from any other judge.
	runtime := &task.Program.Runtime
	runtime.Env = slices.DeleteFunc(slices.Clone(runtime.Env), func(entry string) bool { return entry == "PYTHONUNBUFFERED=1" })
	s := &submission{task: task, runner: g.runner, attempt: g.runner.New(task.Program, task.Secrets, task.Sink)}
	defer s.attempt.Close()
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

func (s *submission) runAll(ctx context.Context, sheet *verdict.ScoreSheet) (job.Outcome, error) {
	var (
		results       []job.TestResult
		total         job.Usage
		excerptRoom   = maxExcerpts
		maxScoreKnown = !sheet.Unbounded()
	)
	outcome := job.Outcome{Status: job.Succeeded, ExitCode: new(0)}
	scheduler := testScheduler{sheet: sheet, borrow: s.task.Borrow, policy: defaultBorrowPolicy}
	scheduler.run = func(ctx context.Context, i int) (*testRun, error) { return s.runTest(ctx, sheet.Tests[i]) }
	scheduler.record = func(i int, t *testRun) bool {
		result := job.TestResult{
			Name: cmp.Or(t.test.Name, strconv.Itoa(i+1)), Verdict: t.verdict, Usage: t.outcome.Usage, Message: shorten(s.task.Secrets, t.outcome.Message),
		}
		if t.test.Hidden {
			result.Hidden, result.Usage, result.Message, t.kept = true, nil, "", nil
			t.outcome = job.Outcome{}
		} else if excerptRoom > 0 && s.task.Secrets.Empty() {
			result.Stdout, result.Stderr = excerpt(cmp.Or(t.kept[outputFile], t.kept[job.Stdout])), excerpt(t.kept[job.Stderr])
			excerptRoom -= len(result.Stdout) + len(result.Stderr)
		}
		if t.verdict == job.Accepted {
			groupFixesScore := sheet.Groups[t.test.Group].Score != nil
			result.Score, maxScoreKnown = t.score, maxScoreKnown && (!t.unbounded || groupFixesScore)
		} else if outcome.Status == job.Succeeded {
			outcome = t.outcome
			outcome.Status, outcome.Message = job.Failed, fmt.Sprintf("test %s: %s", result.Name, cmp.Or(result.Message, string(result.Verdict)))
			s.keepOutput(t)
		}
		if used := result.Usage; used != nil {
			total = job.Usage{WallMS: total.WallMS + used.WallMS, CPUMS: total.CPUMS + used.CPUMS, MemoryBytes: max(total.MemoryBytes, used.MemoryBytes)}
		}
		sheet.Record(i, result)
		results = append(results, result)
		return !t.validatorHung
	}
	if err := scheduler.runAll(ctx); err != nil {
		return job.Outcome{}, err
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
	if slices.ContainsFunc(results, func(t job.TestResult) bool { return t.Verdict == job.JudgeError }) {
		outcome.Score = nil
	}
	return outcome, nil
}

// excerpt returns the start of some output as text that JSON and Postgres can hold.
func excerpt(output string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(verdict.Head(output, maxExcerpt), "\uFFFD"), "\x00", "\uFFFD")
}

// keepOutput stores the start of a test's output as the job's.
func (s *submission) keepOutput(t *testRun) {
	sink := s.task.Secrets.Filter(s.task.Sink)
	for _, stream := range []job.Stream{job.Stdout, job.Stderr} {
		if data := t.kept[stream]; data != "" {
			sink.Output(job.PhaseRun, stream, []byte(verdict.Head(data, maxKeptOutput)))
		}
	}
	sink.Flush(true)
}

// command returns the command that runs the program for a test.
func (s *submission) command(box *attempt.Session, test job.Test) guestconn.Command {
	return s.attempt.Command(box, slices.Concat(s.attempt.Layout().Run, test.Args), attempt.ExcludeHostDelay)
}

// runTest runs and judges one test, and frees all of its output that the result does not need.
func (s *submission) runTest(ctx context.Context, test job.Test) (t *testRun, err error) {
	t = newTestRun(test, newCapture(s.runner.NewSpool))
	defer func() { t.output.close() }()
	if err = s.attachData(ctx, t); err == nil {
		err = s.runPasses(ctx, t)
	}
	if err != nil || t.verdict == job.Accepted {
		return t, err
	}
	t.kept = map[job.Stream]string{}
	for stream := range t.output {
		// One more byte shows whether the last character is whole.
		if t.kept[stream], err = guestconn.ReadText(ctx, t.output[stream], maxKeptOutput+1); err != nil {
			return t, err
		}
	}
	return t, nil
}

// attachData gives a test its input, its answer and its files.
func (s *submission) attachData(ctx context.Context, t *testRun) (err error) {
	if t.input, err = s.task.TestData(ctx, t.test.Stdin); err != nil {
		return err
	}
	if t.answer, err = s.task.TestData(ctx, t.test.Expected); err != nil {
		return err
	}
	if t.files = s.files; len(t.test.Files) == 0 {
		return nil
	}
	var own []guestconn.File
	replaced := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(t.test.Files)) {
		f := guestconn.File{ByContent: true}
		if f.Content, err = s.task.TestData(ctx, t.test.Files[name]); err != nil {
			return err
		}
		f.Path, _ = job.CleanPath(name)
		own, replaced[f.Path] = append(own, f), true
	}
	t.files = append(slices.DeleteFunc(slices.Clone(s.files), func(f guestconn.File) bool { return replaced[f.Path] }), own...)
	return nil
}

// runPasses runs the program until the validator asks for no further pass. Each pass has the whole of the limits, so
// the test's usage is the most that any had.
func (s *submission) runPasses(ctx context.Context, t *testRun) error {
	run := s.runBatch
	if s.task.Program.Job.Checker.Interactive {
		run = s.runInteractive
	}
	var most job.Usage
	for t.pass = 1; ; t.pass++ {
		err := run(ctx, t)
		if used := t.outcome.Usage; used != nil {
			most = job.Usage{WallMS: max(most.WallMS, used.WallMS), CPUMS: max(most.CPUMS, used.CPUMS), MemoryBytes: max(most.MemoryBytes, used.MemoryBytes)}
			*used = most
		}
		if t.nextInput == nil || err != nil {
			if t.pass > 1 && t.verdict != job.Accepted {
				t.outcome.Message = fmt.Sprintf("pass %d: %s", t.pass, t.outcome.Message)
			}
			return err
		}
		t.output.close()
		t.input, t.nextInput, t.output = t.nextInput, nil, newCapture(s.runner.NewSpool)
	}
}

// runBatch runs the program in a clean box, which never holds the expected answer, and then judges its output.
func (s *submission) runBatch(ctx context.Context, t *testRun) error {
	switch err := s.runProgram(ctx, t); {
	case err != nil || t.verdict != job.Accepted:
		return err
	case s.validator != nil:
		return s.validator.check(ctx, t)
	}
	return attempt.CancelledOr(ctx, s.compare(ctx, t))
}

func (s *submission) runProgram(ctx context.Context, t *testRun) error {
	box, err := s.attempt.Open(ctx)
	if err != nil {
		return err
	}
	defer box.Close()
	if err := box.Put(ctx, t.files); err != nil {
		return err
	}
	command := s.command(box, t.test)
	command.Stdin, command.Output = t.input, t.output.add
	judgesFile := s.task.Program.Job.Checker.OutputFile != ""
	exit, err := box.Exec(ctx, command, !judgesFile)
	if err == nil {
		err = t.recordExit(ctx, exit, s.task.Program.Limits, s.task.Secrets)
	}
	if err != nil || !judgesFile || t.verdict != job.Accepted {
		return err
	}
	return s.collectOutputFile(box, t)
}

func (s *submission) compare(ctx context.Context, t *testRun) (err error) {
	checker, _ := s.task.Program.Job.Checker.With(t.test.CheckerArgs)
	if t.outcome.Message, err = t.difference(ctx, checker, new(mask.Set).Masker()); err != nil || t.outcome.Message == "" {
		return err
	}
	t.verdict = job.WrongAnswer
	// The message quotes parts of words, in which a secret would no longer be found.
	if secrets := s.task.Secrets; !secrets.Empty() {
		t.outcome.Message, err = t.difference(ctx, checker, secrets)
		t.outcome.Message = cmp.Or(t.outcome.Message, "the output differs in a secret")
	}
	return err
}

// difference compares the output with the answer, both masked.
func (t *testRun) difference(ctx context.Context, checker job.Checker, secrets *mask.Secrets) (string, error) {
	answer, err := t.answer.Open(ctx)
	if err != nil {
		return "", err
	}
	defer answer.Close()
	stdout, err := t.judged().Open(ctx)
	if err != nil {
		return "", err
	}
	defer stdout.Close()
	expected, output := secrets.Reader(answer), secrets.Reader(stdout)
	difference, err := verdict.Compare(checker, expected, output)
	if err == nil && !secrets.Empty() {
		_, err = io.Copy(io.Discard, io.MultiReader(expected, output)) // Every secret in them is counted.
	}
	return difference, err
}
