package grading

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/executor/internal/attempt"
	"github.com/sandtrail/sandtrail/executor/internal/guestconn"
	"github.com/sandtrail/sandtrail/executor/internal/layout"
	"github.com/sandtrail/sandtrail/executor/internal/mask"
	"github.com/sandtrail/sandtrail/executor/internal/verdict"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

// A validator's exit codes, and the paths that it is given.
const (
	exitAccept = 42
	exitReject = 43

	inputFile   = layout.Reserved + "/test.in"
	answerFile  = layout.Reserved + "/test.ans"
	feedbackDir = layout.Reserved + "/feedback"
)

var definesMain = regexp.MustCompile(`\bmain\s*\(|__main__`)

// validator is a custom validator, built and ready to run.
type validator struct {
	runner  *attempt.Runner
	attempt *attempt.Attempt
	files   []guestconn.File
	args    []string
	limits  job.Limits
	// secrets are the job's. The validator may repeat them, since it reads the program's output.
	secrets *mask.Secrets
}

// buildLog keeps what a validator's compiler writes out of the job's output.
type buildLog struct {
	mask.Sink
	text strings.Builder
}

func (l *buildLog) Output(_ job.Phase, _ job.Stream, data []byte) { l.text.Write(data) }

// validatorJob says how to run a validator as if it were a job.
func validatorJob(v job.Validator, language layout.Language) (job.Job, error) {
	// Checker.Program has layout compile it from all of its sources.
	j := job.Job{Code: v.Code, Files: maps.Clone(v.Files), Args: v.Args, Checker: job.Checker{Program: &v}}
	_, build := v.Files["build"]
	_, run := v.Files["run"]
	switch {
	case v.Code != "":
		return j, nil
	case build:
		j.Setup = "chmod +x build && ./build && chmod +x run"
		fallthrough
	case run:
		j.Cmd = `chmod +x run && exec ./run "$@"`
		return j, nil
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(v.Files)), func(name string) bool { return strings.Contains(name, "/") || !language.IsSource(name) })
	if len(names) == 0 {
		return j, judgeError("the validator has no code, no script named run, and no source file of the runtime %s", v.Runtime)
	}
	entry := slices.IndexFunc(names, func(name string) bool { return name == language.FileName || name == "__main__.py" })
	if entry < 0 {
		entry = max(slices.IndexFunc(names, func(name string) bool { return definesMain.MatchString(v.Files[name]) }), 0)
	}
	j.FileName, j.Code = names[entry], v.Files[names[entry]]
	delete(j.Files, j.FileName)
	return j, nil
}

// buildValidator compiles the job's validator, unless one of this tenant's jobs has done so lately.
func (g *Grader) buildValidator(ctx context.Context, task Task) (v *validator, err error) {
	graded, config := task.Program, task.Validator
	if config.Job, err = validatorJob(*graded.Job.Checker.Program, config.Runtime.Language); err != nil {
		return nil, err
	}
	if config.Job.Isolation = graded.Job.Isolation; len(graded.Job.Secrets) > 0 {
		config.Job.Isolation = job.Fresh
	}
	config.Tenant, config.Lease, config.Secondary = graded.Tenant, graded.Lease, true
	log := &buildLog{Sink: task.Sink}
	v = &validator{runner: g.runner, attempt: g.runner.New(config, new(mask.Set).Masker(), log), args: config.Job.Args, limits: config.Limits, secrets: task.Secrets}

	sources, recipe := v.attempt.Layout(), sha256.New()
	fmt.Fprintf(recipe, "%q %q %q", config.ImageDigest, sources.Setups, sources.Compile)
	for _, f := range sources.Files {
		text, err := guestconn.ReadText(ctx, f.Content, f.Content.Size())
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(recipe, "%q %d %s", f.Path, len(text), text)
	}
	key := cacheKey{graded.Tenant, fmt.Sprintf("validator %x", recipe.Sum(nil))}
	v.files, err = g.cache.get(ctx, key, func() ([]guestconn.File, error) { return v.build(ctx) })
	if early, ok := errors.AsType[attempt.Ended](err); ok && early.Status != job.Cancelled {
		return nil, judgeError("%s", shorten(task.Secrets, withLastError("the validator could not be built: "+early.Message, log.text.String())))
	}
	return v, err
}

// build returns the validator's files in memory, so that they can outlast this job.
func (v *validator) build(ctx context.Context) ([]guestconn.File, error) {
	defer v.attempt.Close()
	files, err := v.attempt.Build(ctx)
	if err != nil {
		return nil, err
	}
	files = slices.Clone(files)
	for i, f := range files {
		text, err := guestconn.ReadText(ctx, f.Content, f.Content.Size())
		if err != nil {
			return nil, err
		}
		files[i].Content = guestconn.Text(text)
	}
	return files, nil
}

// validation is what came of running a validator on one test.
type validation struct {
	exit     wire.Exit
	output   capture
	feedback map[string]string
}

// check has the validator judge the output of a program that ended normally.
func (v *validator) check(ctx context.Context, t *testRun) error {
	box, err := v.attempt.Open(ctx)
	if err != nil {
		return err
	}
	defer box.Close()
	result := &validation{output: newCapture(v.runner.NewSpool)}
	defer result.output.close()
	command, err := v.prepare(ctx, box, t, attempt.ExcludeHostDelay)
	if err != nil {
		return err
	}
	command.Stdin, command.Output = t.output[job.Stdout], result.output.add
	if result.exit, err = box.Exec(ctx, command, false); err != nil {
		return err
	} else if result.exit.Cause == wire.CauseKill {
		return attempt.Ended{Outcome: attempt.OutcomeOf(result.exit, v.limits)}
	}
	if err := result.readFeedback(box); err != nil {
		return err
	}
	return v.apply(ctx, result, t)
}

// prepare puts the validator and a test's data in a box, and returns the command that runs it.
func (v *validator) prepare(ctx context.Context, box *attempt.Session, t *testRun, clock attempt.Clock) (guestconn.Command, error) {
	err := box.Put(ctx, slices.Concat(v.files, []guestconn.File{
		{Path: inputFile, Content: t.input}, {Path: answerFile, Content: t.answer}, {Path: feedbackDir + "/.keep", Content: guestconn.Text("")},
	}))
	// The three paths come before the validator's own arguments.
	run := v.attempt.Layout().Run
	paths := []string{path.Join(wire.Sandbox, inputFile), path.Join(wire.Sandbox, answerFile), path.Join(wire.Sandbox, feedbackDir) + "/"}
	return v.attempt.Command(box, slices.Concat(run[:len(run)-len(v.args)], paths, v.args, t.test.CheckerArgs), clock), err
}

// gaveVerdict reports whether the validator ended by accepting or rejecting the output.
func (r *validation) gaveVerdict() bool {
	return r.exit.Cause == "" && r.exit.Fault == "" && (r.exit.Code == exitAccept || r.exit.Code == exitReject)
}

func (r *validation) readFeedback(box *attempt.Session) error {
	if r.feedback = map[string]string{}; !r.gaveVerdict() {
		return nil
	}
	_, err := box.Get(wire.Get{Globs: []string{feedbackDir + "/*.txt"}, Bytes: int64(job.MaxInput)}, func(f wire.File, content io.Reader) error {
		text, err := io.ReadAll(content)
		r.feedback[path.Base(f.Path)] = string(bytes.TrimSpace(text))
		return err
	})
	return err
}

// apply gives a test the validator's verdict and score.
func (v *validator) apply(ctx context.Context, r *validation, t *testRun) error {
	message := cmp.Or(r.feedback["judgemessage.txt"], r.feedback["teammessage.txt"])
	switch end := attempt.OutcomeOf(r.exit, v.limits); {
	case !r.gaveVerdict():
		fault := strings.NewReplacer("the program", "the validator", "the job's", "the validator's").Replace(end.Message)
		if end.Limit == "" && end.ExitCode != nil {
			fault = fmt.Sprintf("the validator exited with code %d, not 42 or 43", r.exit.Code)
		}
		stderr, err := r.output.lastErrors(ctx, v.secrets)
		t.verdict, t.outcome.Message = job.JudgeError, withLastError(fault, stderr)
		t.validatorHung = end.Status == job.TimedOut
		return err
	case r.exit.Code == exitReject:
		t.verdict, t.outcome.Message = job.WrongAnswer, cmp.Or(message, "the validator rejected the output")
		return nil
	}
	t.verdict, t.outcome.Message = job.Accepted, message
	if text, given := r.feedback["score.txt"]; given {
		t.score, t.scoreFromValidator = t.readScore("score.txt", text, 1e15), true
	} else if text, given := r.feedback["score_multiplier.txt"]; given {
		t.score *= t.readScore("score_multiplier.txt", text, 1)
	}
	return nil
}

func (t *testRun) readScore(name, text string, highest float64) float64 {
	score, ok := verdict.Number(text)
	if !ok || score < 0 || score > highest {
		t.verdict, t.outcome.Message = job.JudgeError, fmt.Sprintf("the validator's %s is not a number from 0 to %g", name, highest)
	}
	return score
}
