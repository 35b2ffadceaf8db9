package grading

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/executor/internal/attempt"
	"github.com/sandtrail/sandtrail/executor/internal/guestconn"
	"github.com/sandtrail/sandtrail/executor/internal/layout"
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
	// nextPassFile, in that folder, is the input of a further pass.
	nextPassFile = "nextpass.in"
)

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
	command.Stdin, command.Output = t.judged(), result.output.add
	if result.exit, err = box.Exec(ctx, command, false); err != nil {
		return err
	} else if result.exit.Cause == wire.CauseKill {
		return attempt.Ended{Outcome: attempt.OutcomeOf(result.exit, v.limits)}
	}
	if err := v.readFeedback(box, result); err != nil {
		return err
	}
	return v.apply(ctx, result, t)
}

// prepare puts the validator and a test's data in a box, and returns the command that runs it.
func (v *validator) prepare(ctx context.Context, box *attempt.Session, t *testRun, clock attempt.Clock) (guestconn.Command, error) {
	err := box.Put(ctx, slices.Concat(v.files, t.feedback, []guestconn.File{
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

func (v *validator) readFeedback(box *attempt.Session, r *validation) error {
	if r.feedback = map[string]string{}; !r.gaveVerdict() {
		return nil
	}
	wanted := feedbackDir + "/*.txt"
	if v.passes > 0 {
		wanted = feedbackDir
	}
	skipped, err := box.Get(wire.Get{Globs: []string{wanted}, Bytes: int64(job.MaxInput)}, func(f wire.File, content io.Reader) error {
		text, err := io.ReadAll(content)
		r.feedback[strings.TrimPrefix(f.Path, feedbackDir+"/")] = string(text)
		return err
	})
	if err == nil && v.passes > 0 && len(skipped) > 0 {
		return judgeError("the validator's %s cannot be kept for the next pass: %s", path.Base(skipped[0].Path), skipped[0].Reason)
	}
	return err
}

// apply gives a test the validator's verdict and score.
func (v *validator) apply(ctx context.Context, r *validation, t *testRun) error {
	message := cmp.Or(strings.TrimSpace(r.feedback["judgemessage.txt"]), strings.TrimSpace(r.feedback["teammessage.txt"]))
	_, more := r.feedback[nextPassFile]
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
	case r.exit.Code == exitReject && more:
		t.verdict, t.outcome.Message = job.JudgeError, "the validator rejected the output, but wrote "+nextPassFile
		return nil
	case r.exit.Code == exitReject && t.test.Scoring != "" && verdict.HasScore(r.feedback):
		t.verdict, t.outcome.Message = job.JudgeError, "the validator rejected the output, but gave it a score"
		return nil
	case r.exit.Code == exitReject:
		t.verdict, t.outcome.Message = job.WrongAnswer, cmp.Or(message, "the validator rejected the output")
		return nil
	}
	t.verdict, t.outcome.Message = job.Accepted, message
	if more {
		t.askForPass(r.feedback, v.passes)
	} else if score, unbounded, err := verdict.ValidatorScore(t.test, r.feedback); err != nil {
		t.verdict, t.outcome.Message = job.JudgeError, err.Error()
	} else {
		t.score, t.unbounded = score, unbounded
	}
	return nil
}

// askForPass prepares a further pass, whose validator finds the feedback folder as this one left it.
func (t *testRun) askForPass(feedback map[string]string, passes int) {
	if t.pass >= passes {
		t.verdict, t.outcome.Message = job.JudgeError, fmt.Sprintf("the validator asked for more than %d passes", passes)
		return
	}
	t.nextInput, t.feedback = guestconn.Text(feedback[nextPassFile]), nil
	for name, text := range feedback {
		if name != nextPassFile {
			t.feedback = append(t.feedback, guestconn.File{Path: path.Join(feedbackDir, name), Content: guestconn.Text(text)})
		}
	}
}
