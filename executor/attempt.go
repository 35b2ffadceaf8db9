package executor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

// attempt takes one task through its phases.
type attempt struct {
	*Executor
	Task
	layout
	sink *masked
	// prepared is how much of the setup limit has been used.
	prepared time.Duration
	started  bool
	// tune, if set, changes how the run phase is started, and exited is told how it ended.
	tune   func(*exchange)
	exited func(wire.Exit)
	// packages is what was installed on demand, if anything.
	packages *packageSet
}

// ended carries an outcome that stops the later phases.
type ended struct{ job.Outcome }

func (e ended) Error() string { return e.Message }

func (a *attempt) execute(ctx context.Context) (job.Outcome, error) {
	var outcome job.Outcome
	release, err := a.provide(ctx)
	if err == nil {
		defer release()
		if a.Job.Graded() {
			return a.grade(ctx)
		}
		outcome, err = a.phases(ctx)
	}
	if early, ok := errors.AsType[ended](err); ok {
		return early.Outcome, nil
	}
	return outcome, err
}

func (a *attempt) phases(ctx context.Context) (job.Outcome, error) {
	// Without a setup script nothing needs the job's own box until the code is compiled.
	if a.compile != nil && a.setups == nil && a.Workspace == nil {
		built, err := a.compileApart(ctx, a.files)
		if err != nil {
			return job.Outcome{}, err
		}
		a.files, a.compile = append(a.files, built...), nil
	}
	s, err := a.openOwn(ctx)
	if err != nil {
		return job.Outcome{}, err
	}
	defer s.close()

	s.box.put(a.files)
	var outcome job.Outcome
	if err = a.prepare(ctx, s); err == nil {
		var exit wire.Exit
		exit, err = s.exec(ctx, job.PhaseRun, a.run, a.outputs == nil)
		if outcome = judge(exit, a.Limits); a.exited != nil {
			a.exited(exit)
		}
	}
	if early, ok := errors.AsType[ended](err); ok {
		outcome, err = early.Outcome, nil
	}
	if err != nil || a.outputs == nil {
		return outcome, err
	}
	outcome.SkippedFiles, err = s.box.get(wire.Get{Globs: a.outputs, Except: ours}, func(f file) { a.sink.File(f.path, f.content) })
	if err != nil && outcome.Limit == job.LimitMemory {
		outcome.SkippedFiles, err = []job.SkippedFile{{Path: ".", Reason: "the box died with the program"}}, nil
	}
	return outcome, err
}

func (a *attempt) prepare(ctx context.Context, s *session) error {
	for _, setup := range a.setups {
		if err := a.step(ctx, s, job.PhaseSetup, setup); err != nil {
			return err
		}
	}
	switch {
	case a.compile == nil:
		return nil
	case a.Workspace != nil:
		return a.compileIn(ctx, s)
	}
	var sources []file
	if _, err := s.box.get(wire.Get{Globs: []string{"."}}, func(f file) { sources = append(sources, f) }); err != nil {
		return err
	}
	built, err := a.compileApart(ctx, sources)
	s.box.put(built)
	return err
}

// compileApart uses a box with the runtime's own limits, since a box's memory is fixed and a compiler
// needs more than most programs are given.
func (a *attempt) compileApart(ctx context.Context, sources []file) (built []file, err error) {
	s, err := a.open(ctx, a.Runtime.CompileLimits.WithDefaults(job.Limits{}), false)
	if err != nil {
		return nil, err
	}
	defer s.close()
	s.box.put(sources)
	if err := a.compileIn(ctx, s); err != nil {
		return nil, err
	}
	skipped, err := s.box.get(wire.Get{Globs: []string{buildDir}}, func(f file) { built = append(built, f) })
	if err == nil && len(skipped) > 0 {
		message := fmt.Sprintf("what was compiled cannot be used: %s: %s", skipped[0].Path, skipped[0].Reason)
		return nil, ended{job.Outcome{Status: job.CompileFailed, Message: message}}
	}
	return built, err
}

func (a *attempt) compileIn(ctx context.Context, s *session) error {
	s.box.put([]file{{path: buildDir + "/.keep"}})
	return a.step(ctx, s, job.PhaseCompile, a.compile)
}

// step runs a phase that must succeed for the job to go on.
func (a *attempt) step(ctx context.Context, s *session, phase job.Phase, argv []string) error {
	exit, err := s.exec(ctx, phase, argv, false)
	if err != nil {
		return err
	}
	a.prepared += exit.Wall
	limits := s.limits
	limits.Setup = a.Limits.Setup
	if outcome := judgeStep(exit, phase, limits); outcome.Status != job.Succeeded {
		return ended{outcome}
	}
	return nil
}
