// Package attempt takes one job through its phases (setup, compile, run) in boxes from a pool.
package attempt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/guestconn"
	"github.com/sandtrail/sandtrail/executor/internal/layout"
	"github.com/sandtrail/sandtrail/executor/internal/mask"
	"github.com/sandtrail/sandtrail/executor/internal/pool"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/job"
)

// These errors are documented by the executor's variables of the same names.
var (
	ErrNotStarted    = errors.New("the job was not started")
	ErrLease         = errors.New("the lease ran out")
	ErrWorkspaceLost = errors.New("the workspace was lost, and its files with it")
)

// spoolMemory is how much of what comes out of a box is held in memory before it goes to disk.
const spoolMemory = 512 << 10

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
	pool     *pool.Pool
	cores    *coreAllocator
	spoolDir string
}

// NewRunner returns a Runner that takes its boxes from a pool, and keeps large content in spoolDir.
func NewRunner(boxes *pool.Pool, spoolDir string) *Runner {
	return &Runner{pool: boxes, cores: newCoreAllocator(), spoolDir: spoolDir}
}

// NewSpool returns a place for what comes out of a box.
func (r *Runner) NewSpool() *spool.Spool { return spool.New(r.spoolDir, spoolMemory) }

// Attempt is one try at running a job. It must be closed. After Build, several sessions may be open at once.
type Attempt struct {
	runner *Runner
	config Config
	layout layout.Layout
	sink   *mask.Filter
	// unmasked takes what is not the job's own text.
	unmasked mask.Sink
	secrets  *mask.Secrets
	// timing guards setupUsed, which is how much of the setup limit had been used by countedUntil.
	timing       sync.Mutex
	setupUsed    time.Duration
	countedUntil time.Time
	// stepOutput counts the output of all steps.
	stepOutput atomic.Int64
	// opened is set once the job has had a box.
	opened atomic.Bool
	// copies holds the files that are carried from one box to another.
	copies  *spool.Spool
	notices []string
}

// New returns an attempt that sends what the job produces to sink, with the secrets masked.
func (r *Runner) New(config Config, secrets *mask.Secrets, sink mask.Sink) *Attempt {
	a := &Attempt{
		runner: r, config: config, sink: secrets.Filter(sink), unmasked: sink, secrets: secrets, setupUsed: config.SetupUsed, copies: r.NewSpool(),
		layout: layout.New(config.Job, config.Inputs, config.Runtime.Language, config.ImageSetup, config.Limits, config.Repos.ImageUser != ""),
	}
	a.layout.Workdir = cmp.Or(a.layout.Workdir, config.Repos.Workdir)
	a.opened.Store(config.Secondary)
	return a
}

// Close frees the content of the files that Build returned.
func (a *Attempt) Close() { a.copies.Close() }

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
	if compile && !a.hasSetup() && a.config.Workspace == nil {
		built, err := a.compileInOwnBox(ctx, slices.Concat(a.config.Repos.archives(), files))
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
	if err := a.fill(ctx, s, files); err != nil {
		return Result{}, err
	}

	var result Result
	if err = a.runSetups(ctx, s); err == nil && a.config.Prepared != nil {
		err = a.config.Prepared()
	}
	if err == nil && compile {
		err = a.compileAfterSetup(ctx, s)
	}
	if err == nil {
		command := a.Command(s, a.layout.Run, clock)
		var exit wire.Exit
		if exit, err = s.Exec(ctx, command, a.endsWithProgram()); err == nil {
			result = Result{OutcomeOf(exit, a.config.Limits), &exit}
		}
		if result.Outcome.Status == job.Error && a.config.Repos.ImageUser != "" { // The repository chose the image.
			result.Outcome.Status = job.SetupFailed
		}
	}
	result.Outcome, err = Settle(result.Outcome, err)
	if result.Outcome.Notices = a.notices; result.Exit != nil {
		err = a.afterProgram(ctx, s, &result.Outcome)
	}
	if err == nil && a.layout.Outputs != nil {
		err = a.collectOutputs(s, &result.Outcome)
	}
	return result, err
}

// Build runs the setup scripts and the compiler, and returns all the files that the program then needs.
func (a *Attempt) Build(ctx context.Context) (files []guestconn.File, err error) {
	if files = slices.Concat(a.config.Repos.archives(), a.layout.Files); a.hasSetup() {
		files, err = a.filesAfterSetup(ctx)
	}
	if err != nil || a.layout.Compile == nil {
		return files, err
	}
	built, err := a.compileInOwnBox(ctx, files)
	return slices.Concat(files, built), err
}

func (a *Attempt) filesAfterSetup(ctx context.Context) ([]guestconn.File, error) {
	s, err := a.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	if err := a.fill(ctx, s, a.layout.Files); err != nil {
		return nil, err
	}
	if err := a.runSetups(ctx, s); err != nil {
		return nil, err
	}
	files, skipped, err := a.copyOut(s, ".")
	if at := slices.IndexFunc(skipped, func(f job.SkippedFile) bool { return f.Path != "." }); at >= 0 {
		message := fmt.Sprintf("what setup left cannot be copied for each test: %s: %s", skipped[at].Path, skipped[at].Reason)
		return nil, Ended{job.Outcome{Status: job.SetupFailed, Message: message}}
	}
	return files, err
}

// copyOut takes a folder's files out of a box, for another. They may be job.MaxInput larger than the inputs.
func (a *Attempt) copyOut(s *Session, dir string) (files []guestconn.File, skipped []job.SkippedFile, err error) {
	request := wire.Get{Globs: []string{dir}, Bytes: int64(job.MaxInput), Links: true}
	for _, input := range a.config.Inputs {
		request.Bytes += input.Size()
	}
	for _, archive := range a.config.Repos.archives() {
		request.Bytes += archive.Content.Size()
	}
	skipped, err = s.Get(request, func(f wire.File, content io.Reader) error {
		start := a.copies.Size()
		_, err := io.Copy(a.copies, content)
		files = append(files, guestconn.File{Path: f.Path, Content: a.copies.Since(start), Mode: job.FileMode(f.Mode), Link: f.Link})
		return err
	})
	return files, skipped, err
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
	sources, skipped, err := a.copyOut(s, ".")
	if err != nil {
		return err
	}
	for _, f := range skipped {
		a.notices = append(a.notices, fmt.Sprintf("the compiler did not see %s: %s", f.Path, f.Reason))
	}
	built, err := a.compileInOwnBox(ctx, sources)
	if err != nil {
		return err
	}
	return s.Put(ctx, built)
}

// compileInOwnBox uses a box with the runtime's compile limits, since a box's memory is fixed and a compiler
// needs more than most programs are given.
func (a *Attempt) compileInOwnBox(ctx context.Context, sources []guestconn.File) ([]guestconn.File, error) {
	s, err := a.open(ctx, a.config.Runtime.CompileLimits.WithDefaults(job.Limits{}), false)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	if err := s.Put(ctx, sources); err != nil {
		return nil, err
	}
	if err := a.compileIn(ctx, s); err != nil {
		return nil, err
	}
	built, skipped, err := a.copyOut(s, a.layout.BuildDir)
	if err == nil && len(skipped) > 0 {
		message := fmt.Sprintf("what was compiled cannot be used: %s: %s", skipped[0].Path, skipped[0].Reason)
		return nil, Ended{job.Outcome{Status: job.CompileFailed, Message: message}}
	}
	return built, err
}

func (a *Attempt) compileIn(ctx context.Context, s *Session) error {
	if err := s.Put(ctx, []guestconn.File{{Path: a.layout.BuildDir + "/.keep", Content: guestconn.Text("")}}); err != nil {
		return err
	}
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
