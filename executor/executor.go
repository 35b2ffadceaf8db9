// Package executor runs jobs in a pool of warm boxes. This package is the public contract: Executor, Task,
// Backend and Runtime. The work is done by the packages under internal.
package executor

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/attempt"
	"github.com/sandtrail/sandtrail/executor/internal/blobcache"
	"github.com/sandtrail/sandtrail/executor/internal/grading"
	"github.com/sandtrail/sandtrail/executor/internal/mask"
	"github.com/sandtrail/sandtrail/executor/internal/pkgcache"
	"github.com/sandtrail/sandtrail/executor/internal/pool"
	"github.com/sandtrail/sandtrail/job"
)

var (
	// ErrNotStarted marks an error after which nothing of the job has run.
	ErrNotStarted = attempt.ErrNotStarted
	// ErrLease says that the program was killed because Task.Lease was not extended.
	ErrLease = attempt.ErrLease
)

// removeTimeout is how long a backend may take to remove a tree.
const removeTimeout = 20 * time.Second

// Options tune an Executor. A zero field takes its default.
type Options struct {
	// PoolSize is the most boxes that wait between jobs. The default is 16.
	PoolSize int
	// IdleTimeout is how long a box waits for a job. The default is 5 minutes.
	IdleTimeout time.Duration
	// MaxAge is how long a box is reused. The default is an hour.
	MaxAge time.Duration
	// PackageSets is how many sets of installed packages are kept. The default is 32.
	PackageSets int
	// PackageDir, if set, is a folder in which those sets are saved, so that they outlast the Executor.
	PackageDir string
	// CacheDir is where test data is kept between jobs, and other large content while a job needs it. The files have
	// no names, so Executors can share it. The default is the system's temporary directory.
	CacheDir string
	// CacheSize is the most test data that is kept between jobs. The default is 2 GiB.
	CacheSize job.Size
	Logger    *slog.Logger
}

// Executor runs jobs. It is safe for concurrent use, and does not bound how many run at once.
type Executor struct {
	backend  Backend
	pool     *pool.Pool
	runner   *attempt.Runner
	grader   *grading.Grader
	packages *pkgcache.Cache
	saved    pkgcache.Saved
	blobs    *blobcache.Cache
	logger   *slog.Logger
}

// New returns an Executor, which must be closed.
func New(backend Backend, options Options) *Executor {
	logger := cmp.Or(options.Logger, slog.Default())
	e := &Executor{backend: backend, blobs: blobcache.New(options.CacheDir, int64(cmp.Or(options.CacheSize, 2*job.GiB)), cacheIdle)}
	e.pool = pool.New(pool.Options{
		Start: func(ctx context.Context, spec pool.Spec) (pool.Instance, error) {
			return backend.Start(ctx, boxSpecOf(spec))
		},
		SingleUse: backend.SingleUse(), Size: cmp.Or(options.PoolSize, 16), Logger: logger,
		IdleTimeout: cmp.Or(options.IdleTimeout, 5*time.Minute), MaxAge: cmp.Or(options.MaxAge, time.Hour),
	})
	e.runner = attempt.NewRunner(e.pool, options.CacheDir)
	e.grader = grading.New(e.runner)
	e.logger, e.saved = logger, pkgcache.Saved{Dir: options.PackageDir, Size: cmp.Or(options.PackageSets, 32)}
	e.packages = pkgcache.New(e.saved.Size, func(treeID string) {
		e.pool.DestroyMounting(treeID)
		ctx, cancel := context.WithTimeout(context.Background(), removeTimeout)
		defer cancel()
		if err := backend.RemoveTree(ctx, treeID); err != nil {
			logger.Warn("packages were not removed", "error", err)
		}
	})
	return e
}

// Run returns once nothing of the job is alive, except what it leaves running in a workspace. Whatever the
// program does is an outcome; an error means that the attempt was lost. If ctx ends first, the program is
// killed and the outcome is Cancelled.
func (e *Executor) Run(ctx context.Context, task Task, sink Sink) (job.Outcome, error) {
	streams, outputBytes := streaming(sink, task.MaxOutputFiles)
	task.MaxOutputFiles = outputBytes
	return e.runMasked(ctx, task, streams)
}

func (e *Executor) runMasked(ctx context.Context, task Task, sink mask.Sink) (job.Outcome, error) {
	set := new(mask.Set)
	if task.Workspace != nil {
		set = &task.Workspace.secrets
	}
	set.Add(task.Job.Secrets)
	secrets := set.Masker()
	outcome, err := attempt.Settle(e.run(ctx, task, secrets, sink))
	outcome, err = corruptAsOutcome(task, outcome, err)
	if outcome.Limit != "" {
		sink.Security(job.SecurityEvent{Type: job.LimitExceeded, Limit: outcome.Limit})
	}
	outcome, err = secrets.Outcome(outcome), secrets.Err(err)
	for _, event := range secrets.Events() {
		sink.Security(event)
	}
	return outcome, err
}

func (e *Executor) run(ctx context.Context, task Task, secrets *mask.Secrets, sink mask.Sink) (outcome job.Outcome, err error) {
	config := task.config()
	e.attachInputs(task, &config)
	began := time.Now()
	packages, err := e.acquirePackages(ctx, task, secrets.Filter(sink))
	if err != nil {
		return outcome, err
	} else if packages != nil {
		config.Packages, config.SetupUsed = &packages.mounted, config.SetupUsed+time.Since(began)
		defer func() { e.releasePackages(task, packages, err) }()
	}
	run := func(config attempt.Config) (job.Outcome, error) {
		if !task.Job.Graded() {
			return e.runPhases(ctx, config, secrets, sink)
		}
		return e.grader.Grade(ctx, grading.Task{
			Program: config, Validator: task.Checker.config(), TestData: e.testData(task), Borrow: e.borrowFor(task), Secrets: secrets, Sink: sink,
		})
	}
	if task.Repos.ImageUser != "" && task.Workspace == nil && len(task.Job.Tests) == 0 {
		return e.runAlone(ctx, config, run)
	}
	return run(config)
}

// borrowFor returns the task's Borrow, or nil if its tests could observe each other. Secrets rule it out too, since
// a test that ran ahead and was then skipped would change how often they were found.
func (e *Executor) borrowFor(task Task) func(context.Context) (func(), bool) {
	separator, ok := e.backend.(Separator)
	if !ok || !separator.SeparatesBoxes() || task.Workspace != nil || task.Egress != nil ||
		task.Job.Network.Mode == job.NetworkHost || len(task.Job.Secrets) > 0 {
		return nil
	}
	return task.Borrow
}

// Try runs a job's Cmd and discards what it produces. It is for checking a host.
func (e *Executor) Try(ctx context.Context, imageDigest string, j job.Job) (job.Outcome, error) {
	plan := Plan{ImageDigest: imageDigest, Limits: j.Limits.WithDefaults(job.Limits{})}
	return e.Run(ctx, Task{Plan: plan, Job: j, Lease: func() time.Time { return time.Now().Add(time.Minute) }}, discard{})
}

type discard struct{}

func (discard) Output(job.Phase, job.Stream, []byte) {}
func (discard) Security(job.SecurityEvent)           {}
func (discard) File(string, string)                  {}

// KeepWarm keeps an unused box ready for each plan, as far as half the pool allows.
func (e *Executor) KeepWarm(plans ...Plan) {
	specs := make([]pool.Spec, len(plans))
	for i, plan := range plans {
		specs[i] = pool.SpecFor(plan.ImageDigest, plan.Limits)
		specs[i].OnDisk = plan.ForWorkspace
		specs[i].Resident = len(plan.Runtime.Resident) > 0 && !e.backend.SingleUse() && !plan.ForWorkspace
	}
	e.pool.KeepWarm(specs)
}

// PoolStats counts the boxes that are idle now, and the jobs that found one ready or had to wait.
type PoolStats struct {
	Idle         int
	Hits, Misses int64
}

// Stats reports on the pool.
func (e *Executor) Stats() PoolStats { return PoolStats(e.pool.Stats()) }

// Close removes every box, and all cached content. No Run may be under way.
func (e *Executor) Close() {
	e.packages.Wait()
	e.pool.Close()
	e.blobs.Close()
}

func (e *Executor) runPhases(ctx context.Context, config attempt.Config, secrets *mask.Secrets, sink mask.Sink) (job.Outcome, error) {
	a := e.runner.New(config, secrets, sink)
	defer a.Close()
	result, err := a.Run(ctx, attempt.RealTime)
	return result.Outcome, err
}
