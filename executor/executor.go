// Package executor runs one job at a time in each of a pool of warm boxes.
package executor

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

var (
	// ErrNotStarted marks an error after which nothing of the job has run.
	ErrNotStarted = errors.New("the job was not started")
	// ErrLease says that the program was killed because Task.Lease was not extended.
	ErrLease = errors.New("the lease ran out")
)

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
	Logger      *slog.Logger
}

// Executor runs jobs. It is safe for concurrent use, and does not bound how many run at once.
type Executor struct {
	pool  *pool
	cores *cores
	// kept holds test data and compiled validators.
	kept  *cache
	cache *packageCache
}

// New returns an Executor, which must be closed.
func New(backend Backend, options Options) *Executor {
	options.PoolSize = cmp.Or(options.PoolSize, 16)
	options.IdleTimeout = cmp.Or(options.IdleTimeout, 5*time.Minute)
	options.MaxAge = cmp.Or(options.MaxAge, time.Hour)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	options.PackageSets = cmp.Or(options.PackageSets, 32)
	boxes := newPool(backend, options)
	return &Executor{pool: boxes, cores: newCores(), kept: newCache(cacheBytes), cache: &packageCache{pool: boxes}}
}

// Plan is where and under what limits a job runs.
type Plan struct {
	Runtime     Runtime
	ImageDigest string
	// ImageSetup is the image's own setup script, if it has one.
	ImageSetup string
	// Limits has every default filled in.
	Limits job.Limits
}

func (p Plan) shape() Shape {
	return Shape{
		ImageDigest: p.ImageDigest, Memory: p.Limits.Memory, Disk: p.Limits.Disk,
		Processes: p.Limits.Processes, CPUs: p.Limits.CPUs,
	}
}

// Task is one attempt at a job.
type Task struct {
	Plan
	Job    job.Job
	Tenant string
	// Workspace, if set, is the box to use and keep.
	Workspace *Workspace
	// Egress, if set, is the job's way out, and brokers its Credentials.
	Egress      Egress
	Credentials []Credential
	// Install, if set, asks for packages on demand.
	Install *Install
	// Checker is where the job's custom validator runs, if it has one.
	Checker Plan
	// TestData, if set, says that the job's tests hold hex SHA-256 hashes in place of their contents, and
	// returns a content. The Executor checks it, and keeps it for the tenant's next jobs.
	TestData func(ctx context.Context, hash string) (string, error)
	// Lease returns the time by which the program must be dead. It is asked again while the program
	// runs, and the guest enforces the last answer even if this process freezes.
	Lease func() time.Time
}

// Sink takes what a job produces while it runs, with its secrets masked.
type Sink interface {
	// Output must not keep data. It may block, which holds the program back.
	Output(phase job.Phase, stream job.Stream, data []byte)
	Security(event job.SecurityEvent)
	// File takes one of the files that the job's outputs matched.
	File(path, content string)
}

// Run returns once nothing of the job is alive, but for what it leaves running in a workspace.
// Whatever the program does is an outcome; an error means
// that the attempt was lost. If ctx ends first, the program is killed and the outcome is Cancelled.
func (e *Executor) Run(ctx context.Context, task Task, sink Sink) (job.Outcome, error) {
	a := &attempt{Executor: e, Task: task, layout: lay(task)}
	if w := task.Workspace; w != nil {
		a.sink = newMasked(sink, w.secrets, task.Job.Secrets)
		w.secrets = a.sink.secrets
	} else {
		a.sink = newMasked(sink, nil, task.Job.Secrets)
	}
	outcome, err := a.execute(ctx)
	if outcome.Limit != "" {
		sink.Security(job.SecurityEvent{Type: job.LimitExceeded, Limit: outcome.Limit})
	}
	return a.sink.finish(outcome, err)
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
	shapes := make([]Shape, len(plans))
	for i, plan := range plans {
		shapes[i] = plan.shape()
		shapes[i].Resident = len(plan.Runtime.Resident) > 0 && !e.pool.backend.SingleUse()
	}
	e.pool.keepWarm(shapes)
}

// Stats reports on the pool.
func (e *Executor) Stats() PoolStats {
	e.pool.mu.Lock()
	defer e.pool.mu.Unlock()
	stats := e.pool.stats
	stats.Idle = len(e.pool.idle)
	return stats
}

// Close removes every box. No Run may be under way.
func (e *Executor) Close() { e.pool.close() }
