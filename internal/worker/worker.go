// Package worker takes jobs from the queue, runs them, and records what happened.
package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/internal/checkout"
	"github.com/sandtrail/sandtrail/internal/environment/devcontainer"
	"github.com/sandtrail/sandtrail/internal/imagestore"
	"github.com/sandtrail/sandtrail/internal/lib/link"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/queue"
	"github.com/sandtrail/sandtrail/store"
)

const (
	// callTimeout bounds one call to Postgres or the engine, so that a dead connection is noticed.
	callTimeout = 20 * time.Second
	// shutdownGrace is how long a worker that was told to stop at once keeps trying to record that.
	shutdownGrace = 3 * time.Second
)

// Config is a worker's identity, limits and parts.
type Config struct {
	ID            job.ID
	Host, Version string
	// Slots and Memory bound the host, together with its other workers.
	Slots  int
	Memory job.Size
	Policy Policy
	Pool   executor.Options
	// Warm names the runtimes of which a box is always ready, and WarmWorkspaces those of which one for a workspace is.
	Warm, WarmWorkspaces []string
	// RedisTenant owns the jobs of producers that have only Redis.
	RedisTenant string
	// Lease is how long a silent worker keeps its jobs. All workers of a fleet must agree on it.
	Lease time.Duration
	// UnrunnableAfter is how long a job that every worker passes waits before it is rejected.
	UnrunnableAfter time.Duration

	// Key, if set, signs the worker's starts and results.
	Key *store.WorkerKey
	// Tracer, if set, is sent the spans of each attempt.
	Tracer trace.Tracer

	Store *store.Store
	Queue *queue.Queue
	// Backends starts with the one for jobs that ask for none.
	Backends []Backend
	// Builder, if set, builds a runtime's image when a job first needs it.
	Builder ImageBuilder
	// Images is nil if no backend has any.
	Images *imagestore.Store
	Logger *slog.Logger
}

// Worker is one process's share of the fleet.
type Worker struct {
	Config
	backends   backends
	builds     *imageBuilds
	imageSync  *imageSync
	checkouts  *checkout.Cache
	features   devcontainer.Cache
	lease      *lease
	pause      pause
	intake     *intake
	dispatcher *dispatcher
	metrics    *metrics
	// listener takes direct calls. It starts with the first workspace.
	listener func() (*link.Listener, error)
	// processes has the attempts that run without a slot, and processCount counts them.
	processes    sync.WaitGroup
	processCount atomic.Int64
	// These wake startProcesses and maintainWorkspaces.
	processesDue, upkeepDue chan struct{}
	// lastOutage is when the backend last went away, if it has.
	lastOutage atomic.Pointer[time.Time]

	mu         sync.Mutex
	running    map[job.ID]*context.CancelCauseFunc
	workspaces map[job.ID]*workspace
	// admittedImages has each image on which jobs have been admitted, by digest.
	admittedImages map[string]executor.Image
}

// New returns a Worker that does nothing until Run.
func New(config Config) *Worker {
	config.Pool.Logger, config.Policy.MaxFileData = config.Logger, cmp.Or(config.Policy.MaxFileData, job.MaxFileData)
	w := &Worker{
		Config: config, builds: newImageBuilds(config.Builder, config.Logger), lease: newLease(), running: map[job.ID]*context.CancelCauseFunc{},
		workspaces: map[job.ID]*workspace{}, admittedImages: map[string]executor.Image{},
		imageSync: newImageSync(), checkouts: checkout.NewCache(config.Pool.CacheDir, config.Policy.Repos.CacheSize), features: devcontainer.NewCache(),
		processesDue: make(chan struct{}, 1), upkeepDue: make(chan struct{}, 1),
	}
	w.backends = newBackends(config.Backends, config.Pool, w.lease)
	w.metrics, w.intake, w.dispatcher = newMetrics(w), newIntake(w), newDispatcher(w)
	return w
}

// Run works until drain ends, its jobs have finished and its workspaces are paused. If abort ends too, it hands them back instead.
// It calls ready once it takes jobs.
func (w *Worker) Run(drain, abort context.Context, ready func()) error {
	// Records are written with a context that outlives abort by shutdownGrace.
	records, endRecords := context.WithCancel(context.WithoutCancel(abort))
	defer endRecords()
	defer context.AfterFunc(abort, func() { time.AfterFunc(shutdownGrace, endRecords) })()

	if err := w.heartbeat(drain); err != nil {
		w.backends.close()
		return err
	}
	var background sync.WaitGroup
	maintenance, endMaintenance := context.WithCancel(records)
	background.Go(func() { w.keepLease(maintenance) })
	background.Go(func() { w.repeat(maintenance, w.Lease/heartbeatsPerLease, nil, w.reap) })
	background.Go(func() { w.repeat(maintenance, min(w.Lease, w.UnrunnableAfter), nil, w.rejectUnrunnable) })
	background.Go(func() { w.sweepContent(maintenance) })
	background.Go(func() { w.applyRetention(maintenance) })

	var err error
	if w.Slots > 0 {
		background.Go(func() { w.maintainHost(maintenance) })
		background.Go(func() { w.maintainImages(maintenance) })
		built := make(chan struct{}, 1)
		background.Go(func() { w.builds.run(maintenance, func() { signal(built) }) })
		background.Go(func() { w.repeat(maintenance, versionsInterval, built, w.publishVersions) })
		w.listener = sync.OnceValues(func() (*link.Listener, error) { return w.listen(maintenance, &background) })
		background.Go(func() { w.maintainWorkspaces(maintenance) })
		background.Go(func() { w.startProcesses(maintenance, lifetimes{abort, records}) })
		for _, b := range w.backends {
			background.Go(func() { w.watchEngine(maintenance, b) })
		}
		err = w.dispatcher.run(drain, lifetimes{abort, records}, ready)
		w.awaitWorkspaces(records)
	} else {
		ready()
		<-drain.Done()
	}

	endMaintenance()
	background.Wait()
	w.processes.Wait()
	w.backends.close()
	leaving, cancel := context.WithTimeout(context.WithoutCancel(records), shutdownGrace)
	defer cancel()
	changes, leaveErr := w.Store.Leave(leaving, w.ID)
	if leaveErr != nil {
		w.Logger.Warn("could not sign off; the lease will run out", "error", leaveErr)
	}
	w.wakeWaiters(leaving, changes...)
	return err
}

// lifetimes are the two contexts of a job: programs are killed when work ends, and the worker stops
// trying to write when records does.
type lifetimes struct{ work, records context.Context } //nolint:containedctx // A pair of arguments.

// Ready returns why the worker takes no jobs just now, or nil.
func (w *Worker) Ready() error {
	if !time.Now().Before(w.lease.deadline()) {
		return errors.New("the worker has no lease; Postgres does not answer")
	}
	if pause := w.pause.get(); pause != "" {
		return errors.New(pause)
	}
	return nil
}

// Describe names the worker's backends.
func (w *Worker) Describe() string { return w.backends.describe() }

func (w *Worker) identity() store.Worker {
	return store.Worker{
		ID: w.ID, Host: w.Host, Backend: w.backends.describe(), Version: w.Version, Slots: w.Slots, Memory: w.Memory,
		Runtimes: slices.Sorted(maps.Keys(w.Policy.Runtimes)), Pause: w.pause.get(), Strays: w.lease.unknownTokens(),
	}
}

// wakeWaiters wakes those who wait for the jobs.
func (w *Worker) wakeWaiters(ctx context.Context, changes ...store.Change) {
	var topics []queue.Topic
	for _, change := range changes {
		if change.Batch.IsZero() {
			topics = append(topics, queue.Progress(change.ID))
		} else {
			w.Queue.WakeSoon(queue.Progress(change.ID), queue.Progress(change.Batch))
		}
	}
	if topics != nil {
		w.Queue.Wake(ctx, topics...)
	}
}

// retry calls write until Postgres has taken or refused it, or ctx ends.
func (w *Worker) retry(ctx context.Context, write func(context.Context) error) error {
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		call, cancel := context.WithTimeout(ctx, callTimeout)
		err := write(call)
		cancel()
		if err == nil || errors.Is(err, store.ErrFenced) || store.Permanent(err) {
			return err
		}
		if pause == 50*time.Millisecond {
			w.Logger.Warn("a write failed; trying again", "error", err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up: %w", err)
		case <-time.After(pause):
		}
	}
}

// repeat calls step at each interval, and when woken, until ctx ends. It logs a failure once until it changes.
func (w *Worker) repeat(ctx context.Context, interval time.Duration, woken <-chan struct{}, step func(context.Context) error) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for last := ""; ; {
		call, cancel := context.WithTimeout(ctx, callTimeout)
		err := step(call)
		cancel()
		if err == nil {
			last = ""
		} else if ctx.Err() == nil && err.Error() != last {
			last = err.Error()
			w.Logger.Warn("upkeep failed", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-woken:
		}
	}
}
