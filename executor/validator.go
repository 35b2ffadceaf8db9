package executor

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/executor/internal/verdict"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

// A validator's exit codes, and what it finds in its box.
const (
	exitAccept = 42
	exitReject = 43

	inputFile   = ours + "/test.in"
	answerFile  = ours + "/test.ans"
	feedbackDir = ours + "/feedback"
)

var definesMain = regexp.MustCompile(`\bmain\s*\(|__main__`)

// validator is a custom one, ready to run. It is an attempt of its own, within the job's.
type validator struct {
	*attempt
	program []file
	// outer masks what the validator says, since it reads the program's output.
	outer *masked
}

// aside keeps what a validator writes while it is built out of the job's output.
type aside struct {
	Sink
	output capture
}

func (a aside) Output(_ job.Phase, _ job.Stream, data []byte) { a.output.add(job.Stderr, data) }

// validatorJob says how to run a validator as if it were a job.
func validatorJob(v job.Validator, runtime Runtime) (job.Job, error) {
	j := job.Job{Code: v.Code, Files: maps.Clone(v.Files)}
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
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(v.Files)), func(name string) bool { return strings.Contains(name, "/") || !runtime.isSource(name) })
	if len(names) == 0 {
		return j, judgeFault("the validator has no code, no script named run, and no source file of the runtime %s", v.Runtime)
	}
	named := slices.IndexFunc(names, func(name string) bool { return name == runtime.FileName || name == "__main__.py" })
	if named < 0 {
		named = max(slices.IndexFunc(names, func(name string) bool { return definesMain.MatchString(v.Files[name]) }), 0)
	}
	j.FileName, j.Code = names[named], v.Files[names[named]]
	delete(j.Files, j.FileName)
	return j, nil
}

func (r Runtime) isSource(name string) bool {
	extension := strings.ToLower(path.Ext(name))
	return extension == path.Ext(r.FileName) || slices.Contains(r.Extensions, extension)
}

// otherSources returns the paths of the files that are compiled along with a graded job's code, or a validator's.
func otherSources(runtime Runtime, j job.Job, files []file, code string) (paths []string) {
	for _, f := range files {
		if f.path != code && runtime.isSource(f.path) && (j.Graded() || j.Checker.Program != nil) {
			paths = append(paths, path.Join(wire.Sandbox, f.path))
		}
	}
	return paths
}

// buildValidator compiles the job's validator, unless this tenant's jobs have done so lately.
func (g *grader) buildValidator(ctx context.Context) (*validator, error) {
	source := *g.Job.Checker.Program
	j, err := validatorJob(source, g.Checker.Runtime)
	if err != nil {
		return nil, err
	}
	if j.Args, j.Isolation = source.Args, g.Job.Isolation; len(g.Job.Secrets) > 0 {
		j.Isolation = job.Fresh
	}
	j.Checker.Program = &source // So that it is compiled from all its sources.
	said := aside{g.sink, newCapture()}
	task := Task{Plan: g.Checker, Job: j, Tenant: g.Tenant, Lease: g.Lease}
	v := &validator{outer: g.sink, attempt: &attempt{
		Executor: g.Executor, Task: task, layout: lay(task), sink: newMasked(said, nil, nil), started: true,
	}}
	recipe := sha256.New()
	fmt.Fprintf(recipe, "%q %q %q", v.ImageDigest, v.setups, v.compile)
	for _, f := range v.files {
		fmt.Fprintf(recipe, "%q %d %s", f.path, len(f.content), f.content)
	}
	v.program, err = g.kept.get(ctx, cacheKey{g.Tenant, fmt.Sprintf("validator %x", recipe.Sum(nil))}, func() ([]file, error) { return v.build(ctx) })
	if early, ok := errors.AsType[ended](err); ok && early.Status != job.Cancelled {
		return nil, judgeFault("%s", g.brief(withGist("the validator could not be built: "+early.Message, said.output[job.Stderr].String())))
	}
	return v, err
}

// opinion is what a validator made of a test.
type opinion struct {
	exit     wire.Exit
	output   capture
	feedback map[string]string
}

// check has the validator judge the output of a program that ended well.
func (v *validator) check(ctx context.Context, t *trial) error {
	s, err := v.open(ctx, v.Limits, false)
	if err != nil {
		return err
	}
	defer s.close()
	o := &opinion{output: newCapture()}
	v.tune = func(e *exchange) {
		e.stdin, e.output = t.output[job.Stdout].String(), o.output.add
		bePatient(e, 0)
	}
	if err := v.start(ctx, s, t.test, o); err != nil {
		return err
	} else if o.exit.Cause == wire.CauseKill {
		return ended{judge(o.exit, v.Limits)}
	}
	if err := o.collect(s); err != nil {
		return err
	}
	v.apply(o, t)
	return nil
}

// start runs the validator to its end.
func (v *validator) start(ctx context.Context, s *session, test job.Test, o *opinion) (err error) {
	s.box.put(slices.Concat(v.program, []file{{path: inputFile, content: test.Stdin}, {path: answerFile, content: test.Expected}, {path: feedbackDir + "/.keep"}}))
	// The three paths come before the validator's own arguments.
	command := v.run[:len(v.run)-len(v.Job.Args)]
	paths := []string{path.Join(wire.Sandbox, inputFile), path.Join(wire.Sandbox, answerFile), path.Join(wire.Sandbox, feedbackDir) + "/"}
	o.exit, err = s.exec(ctx, job.PhaseRun, slices.Concat(command, paths, v.Job.Args, test.CheckerArgs), false)
	return err
}

// sound reports whether the validator ended as one should.
func (o *opinion) sound() bool {
	return o.exit.Cause == "" && o.exit.Fault == "" && (o.exit.Code == exitAccept || o.exit.Code == exitReject)
}

func (o *opinion) collect(s *session) error {
	if o.feedback = map[string]string{}; !o.sound() {
		return nil
	}
	_, err := s.box.get(wire.Get{Globs: []string{feedbackDir + "/*.txt"}}, func(f file) { o.feedback[path.Base(f.path)] = strings.TrimSpace(f.content) })
	return err
}

// apply gives a trial the validator's verdict and score.
func (v *validator) apply(o *opinion, t *trial) {
	message := cmp.Or(o.feedback["judgemessage.txt"], o.feedback["teammessage.txt"])
	switch end := judge(o.exit, v.Limits); {
	case !o.sound():
		fault := strings.NewReplacer("the program", "the validator", "the job's", "the validator's").Replace(end.Message)
		if end.Limit == "" && end.ExitCode != nil {
			fault = fmt.Sprintf("the validator exited with code %d, not 42 or 43", o.exit.Code)
		}
		t.verdict, t.Message = job.JudgeError, withGist(fault, v.outer.text(o.output[job.Stderr].String()))
		t.hopeless = end.Status == job.TimedOut
		return
	case o.exit.Code == exitReject:
		t.verdict, t.Message = job.WrongAnswer, cmp.Or(message, "the validator rejected the output")
		return
	}
	t.verdict, t.Message = job.Accepted, message
	if text, given := o.feedback["score.txt"]; given {
		t.score, t.scoreGiven = t.readScore("score.txt", text, 1e15), true
	} else if text, given := o.feedback["score_multiplier.txt"]; given {
		t.score *= t.readScore("score_multiplier.txt", text, 1)
	}
}

func (t *trial) readScore(name, text string, most float64) float64 {
	score, ok := verdict.Number(text)
	if !ok || score < 0 || score > most {
		t.verdict, t.Message = job.JudgeError, fmt.Sprintf("the validator's %s is not a number from 0 to %g", name, most)
	}
	return score
}
