package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/internal/worker"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const cleanUpTimeout = 20 * time.Second

func runCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "run",
		Short: "Take jobs from the fleet's queue and run them",
		Long: `Take jobs from the fleet's queue and run them.

SIGTERM or Ctrl-C lets the running jobs finish, and pauses the workspaces. A second one hands the jobs back at once.`,
		Args: cobra.NoArgs,
		RunE: cli.Run(func(ctx context.Context, s *settings.Settings, _ []string) error {
			if err := s.RequireFleet(); err != nil {
				return err
			}
			abort, stop := secondSignal(ctx)
			defer stop()
			return runWorker(ctx, abort, s, func() {})
		}),
	}
	addWorkerFlags(command)
	return command
}

func addWorkerFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.Int("slots", 0, "most jobs that this host runs at once, shared by all its workers (default one for each core)")
	flags.String("memory-budget", "", "most memory, by their limits, of the jobs that this host runs at once (default 80% of it)")
	flags.String("host", "", "this host's `name` in the fleet (default its hostname)")
	flags.String("backend", "", "what makes the boxes: docker, bubblewrap or microvm, or a list such as docker,microvm (default docker; dev falls back on bubblewrap)")
	flags.String("metrics-listen", "", "`address` for /metrics, /healthz and /readyz (default none)")
	for flag, key := range map[string]string{
		"slots": "slots", "memory-budget": "memory_budget", "host": "host", "backend": "backend", "metrics-listen": "metrics.listen",
	} {
		settings.Bind(flags, flag, key)
	}
	cli.Choices(command, "backend", "docker", "bubblewrap", "microvm", "docker,microvm")
}

// secondSignal returns a context that ends at the second SIGINT or SIGTERM; the first ends ctx.
func secondSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	abort, cancel := context.WithCancel(context.WithoutCancel(ctx))
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		defer cancel()
		for range 2 {
			select {
			case <-signals:
			case <-abort.Done():
			}
		}
	}()
	return abort, cancel
}

// runWorker runs a worker until drain ends, as Worker.Run does.
func runWorker(drain, abort context.Context, s *settings.Settings, ready func()) error {
	logger := s.Logger()
	db, q, err := openFleet(drain, s)
	if err != nil {
		return err
	}
	defer db.Close()
	defer q.Close()
	fleet, err := db.Fleet(drain)
	if err != nil {
		return err
	}
	tracer, stopTracing, err := startTracing(drain, s, "sandtrail-worker")
	if err != nil {
		return err
	}
	defer stopTracing()
	ledgerMetrics := prometheus.NewRegistry()
	stopSealing, err := startSealer(drain, s, db, ledgerMetrics)
	if err != nil {
		return err
	}
	defer stopSealing()

	secretKeys, err := publishSecretKeys(drain, s, db)
	if err != nil {
		return err
	}

	network, err := networkPolicy(s)
	if err != nil {
		return err
	}

	id := job.NewID()
	workerKey, err := registerWorkerKey(drain, s, db, id)
	if err != nil {
		return err
	}
	backends, stopBackends, err := startBackends(drain, s, fleet, id)
	defer stopBackends()
	if err != nil {
		return err
	}
	builder, closeBuilder, err := onDemandBuilder(s)
	if err != nil {
		return err
	}
	defer closeBuilder()
	if err := recordPolicy(drain, s, db, id); err != nil {
		return err
	}
	images, closeImages, err := openImageStore(s, db, fleet)
	if err != nil {
		return err
	}
	defer closeImages()
	w := worker.New(worker.Config{
		ID: id, Key: workerKey, Tracer: tracer, Host: s.Host, Version: cli.Version(), Slots: s.Slots, Memory: cmp.Or(s.MemoryBudget, defaultMemoryBudget()),
		Policy: worker.Policy{
			Runtimes: s.Runtimes, Ceilings: s.Ceilings, MaxFileData: s.Blobs.Ceiling, Images: s.Images.Allow, SecretKeys: secretKeys, Network: network,
			MaxWorkspaces: s.Workspaces.Max, WorkspaceIdle: time.Duration(s.Workspaces.IdleTimeout),
			SnapshotInterval: time.Duration(s.Workspaces.SnapshotInterval), Mounts: tenantMounts(s), Repos: worker.Repos(s.Repos),
		},
		RedisTenant: s.RedisTenant, Lease: time.Duration(s.Lease), UnrunnableAfter: time.Duration(s.UnrunnableAfter),
		Pool: executor.Options{
			CacheDir: s.Blobs.CacheDir, CacheSize: s.Blobs.CacheSize,
			PoolSize:    cmp.Or(s.Pool.Size, max(16, 2*s.Slots)),
			IdleTimeout: time.Duration(s.Pool.IdleTimeout), MaxAge: time.Duration(s.Pool.MaxAge), PackageSets: s.Packages.Cache,
			PackageDir: packageDir(s, fleet),
		},
		Warm: s.Pool.Warm, WarmWorkspaces: s.Workspaces.Warm, Store: db, Queue: q, Backends: backends, Builder: builder, Images: images, Logger: logger,
	})
	stop, err := serveMetrics(drain, s.Metrics.Listen, w, ledgerMetrics)
	if err != nil {
		return err
	}
	defer stop()
	defer context.AfterFunc(drain, func() { logger.Info("draining; a second signal hands the running jobs back") })()
	return w.Run(drain, abort, func() {
		logger.Info("worker ready", "worker", id, "host", s.Host, "slots", s.Slots, "backend", w.Describe())
		ready()
	})
}

// recordPolicy must succeed before the worker takes a job.
func recordPolicy(ctx context.Context, s *settings.Settings, db *store.Store, id job.ID) error {
	policy, err := s.WorkerPolicy()
	if err == nil {
		err = db.RecordPolicy(ctx, store.Worker{ID: id, Host: s.Host, Version: cli.Version()}, policy)
	}
	if err != nil {
		return fmt.Errorf("put the worker's policy on the record: %w", err)
	}
	return nil
}

// packageDir returns where the fleet's sets of packages are saved on this host, or "" if there is no place for them.
func packageDir(s *settings.Settings, fleet job.ID) string {
	if s.Packages.CacheDir != "" {
		return filepath.Join(s.Packages.CacheDir, fleet.String())
	} else if cache, err := os.UserCacheDir(); err == nil {
		return filepath.Join(cache, "sandtrail", "packages", fleet.String())
	}
	return ""
}

func defaultMemoryBudget() job.Size {
	var info syscall.Sysinfo_t
	_ = syscall.Sysinfo(&info)
	return job.Size(info.Totalram) * job.Size(info.Unit) * 8 / 10 / job.MiB * job.MiB
}

func tenantMounts(s *settings.Settings) (mounts []worker.TenantMount) {
	for _, m := range s.TenantMounts {
		mounts = append(mounts, worker.TenantMount{Name: m.Name, Tenants: m.Tenants, Mount: m.Mount()})
	}
	return mounts
}
