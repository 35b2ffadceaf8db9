// Package attempt takes one job through its phases (setup, compile, run) in boxes from a pool.
package attempt

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/guestconn"
	"github.com/sandtrail/sandtrail/executor/internal/layout"
	"github.com/sandtrail/sandtrail/executor/internal/mask"
	"github.com/sandtrail/sandtrail/executor/internal/pool"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

// These errors are documented by the executor's variables of the same names.
var (
	ErrNotStarted    = errors.New("the job was not started")
	ErrLease         = errors.New("the lease ran out")
	ErrWorkspaceLost = errors.New("the workspace was lost, and its files with it")
)

// Ended is an error that carries the job's outcome, when that is decided before the last phase.
type Ended struct{ job.Outcome }

func (e Ended) Error() string { return e.Message }

// Settle turns an Ended error into the outcome that it carries.
func Settle(outcome job.Outcome, err error) (job.Outcome, error) {
	if early, ok := errors.AsType[Ended](err); ok {
		return early.Outcome, nil
	}
	return outcome, err
}

// Runner makes attempts that share a pool and the host's processors.
type Runner struct {
	pool  *pool.Pool
	cores *coreAllocator
}

// NewRunner returns a Runner that takes its boxes from a pool.
func NewRunner(boxes *pool.Pool) *Runner { return &Runner{pool: boxes, cores: newCoreAllocator()} }

// Attempt is one try at running a job.
type Attempt struct {
	runner *Runner
	config Config
	layout layout.Layout
	sink   *mask.Filter
	// setupUsed is how much of the setup limit has been used.
	setupUsed time.Duration
	// opened is set once the job has had a box.
	opened bool
}

// New returns an attempt that sends what the job produces to sink, with the secrets masked.
func (r *Runner) New(config Config, secrets *mask.Secrets, sink mask.Sink) *Attempt {
	return &Attempt{
		runner: r, config: config, sink: secrets.Filter(sink), setupUsed: config.SetupUsed, opened: config.Secondary,
		layout: layout.New(config.Job, config.Runtime.Language, config.ImageSetup, config.Limits),
	}
}

// Layout returns the job's files and commands, which must not be changed.
func (a *Attempt) Layout() layout.Layout { return a.layout }

// Result is what came of Run.
type Result struct {
	Outcome job.Outcome
	// Exit is nil if the run phase was not reached.
	Exit *wire.Exit
}

// Run takes the job through all of its phases, and then collects its output files.
func (a *Attempt) Run(ctx context.Context, clock Clock) (Result, error) {
	files, compile := a.layout.Files, a.layout.Compile != nil
	// Without a setup script, the job needs no box of its own until the code is compiled.
	if compile && a.layout.Setups == nil && a.config.Workspace == nil {
		built, err := a.compileInOwnBox(ctx, files)
		if err != nil {
			return Result{}, err
		}
		files, compile = slices.Concat(files, built), false
	}
	s, err := a.Open(ctx)
	if err != nil {
		return Result{}, err
	}
	defer s.Close()
	s.Put(files)

	var result Result
	if err = a.runSetups(ctx, s); err == nil && compile {
		err = a.compileAfterSetup(ctx, s)
	}
	if err == nil {
		command := a.Command(s, a.layout.Run, clock)
		var exit wire.Exit
		exit, err = s.Exec(ctx, command, a.layout.Outputs == nil)
		result = Result{OutcomeOf(exit, a.config.Limits), &exit}
	}
	if result.Outcome, err = Settle(result.Outcome, err); err != nil || a.layout.Outputs == nil {
		return result, err
	}
	outputs := wire.Get{Globs: a.layout.Outputs, Except: layout.Reserved}
	result.Outcome.SkippedFiles, err = s.Get(outputs, func(f guestconn.File) { a.sink.File(f.Path, f.Content) })
	if err != nil && result.Outcome.Limit == job.LimitMemory {
		result.Outcome.SkippedFiles, err = []job.SkippedFile{{Path: ".", Reason: "the box died with the program"}}, nil
	}
	return result, err
}

// Build runs the setup scripts and the compiler, and returns all the files that the program then needs.
func (a *Attempt) Build(ctx context.Context) (files []guestconn.File, err error) {
	if files = a.layout.Files; a.layout.Setups != nil {
		files, err = a.filesAfterSetup(ctx)
	}
	if err != nil || a.layout.Compile == nil {
		return files, err
	}
	built, err := a.compileInOwnBox(ctx, files)
	return slices.Concat(files, built), err
}

func (a *Attempt) filesAfterSetup(ctx context.Context) (files []guestconn.File, err error) {
	s, err := a.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	s.Put(a.layout.Files)
	if err := a.runSetups(ctx, s); err != nil {
		return nil, err
	}
	skipped, err := s.Get(wire.Get{Globs: []string{"."}}, func(f guestconn.File) { files = append(files, f) })
	if at := slices.IndexFunc(skipped, func(f job.SkippedFile) bool { return f.Path != "." }); at >= 0 {
		message := fmt.Sprintf("what setup left cannot be copied for each test: %s: %s", skipped[at].Path, skipped[at].Reason)
		return nil, Ended{job.Outcome{Status: job.SetupFailed, Message: message}}
	}
	return files, err
}

func (a *Attempt) runSetups(ctx context.Context, s *Session) error {
	for _, setup := range a.layout.Setups {
		if err := a.runStep(ctx, s, job.PhaseSetup, setup); err != nil {
			return err
		}
	}
	return nil
}

// compileAfterSetup compiles what is in the job's box, and leaves the result there.
func (a *Attempt) compileAfterSetup(ctx context.Context, s *Session) error {
	if a.config.Workspace != nil {
		return a.compileIn(ctx, s)
	}
	var sources []guestconn.File
	if _, err := s.Get(wire.Get{Globs: []string{"."}}, func(f guestconn.File) { sources = append(sources, f) }); err != nil {
		return err
	}
	built, err := a.compileInOwnBox(ctx, sources)
	s.Put(built)
	return err
}

// compileInOwnBox uses a box with the runtime's compile limits, since a box's memory is fixed and a compiler
// needs more than most programs are given.
func (a *Attempt) compileInOwnBox(ctx context.Context, sources []guestconn.File) (built []guestconn.File, err error) {
	s, err := a.open(ctx, a.config.Runtime.CompileLimits.WithDefaults(job.Limits{}), false)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	s.Put(sources)
	if err := a.compileIn(ctx, s); err != nil {
		return nil, err
	}
	skipped, err := s.Get(wire.Get{Globs: []string{layout.BuildDir}}, func(f guestconn.File) { built = append(built, f) })
	if err == nil && len(skipped) > 0 {
		message := fmt.Sprintf("what was compiled cannot be used: %s: %s", skipped[0].Path, skipped[0].Reason)
		return nil, Ended{job.Outcome{Status: job.CompileFailed, Message: message}}
	}
	return built, err
}

func (a *Attempt) compileIn(ctx context.Context, s *Session) error {
	s.Put([]guestconn.File{{Path: layout.BuildDir + "/.keep"}})
	return a.runStep(ctx, s, job.PhaseCompile, a.layout.Compile)
}

// runStep runs a setup script or a compiler, which must succeed for the job to go on.
func (a *Attempt) runStep(ctx context.Context, s *Session, phase job.Phase, argv []string) error {
	exit, err := s.Exec(ctx, a.stepCommand(s, phase, argv), false)
	if err != nil {
		return err
	}
	a.setupUsed += exit.Wall
	limits := s.limits
	limits.Setup = a.config.Limits.Setup
	if outcome := stepOutcome(exit, phase, limits); outcome.Status != job.Succeeded {
		return Ended{outcome}
	}
	return nil
}
