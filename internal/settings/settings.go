// Package settings reads flags, SANDTRAIL_* variables, a YAML file and defaults, in that order of precedence.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"time"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/job"
)

// Settings holds every setting of every command. A field's JSON name is its key.
type Settings struct {
	DatabaseURL string `json:"database_url"`
	RedisURL    string `json:"redis_url"`
	APIURL      string `json:"api_url"`
	APIKey      string `json:"api_key"`
	Tenant      string `json:"tenant"`
	Actor       string `json:"actor"`

	Host  string `json:"host"`
	Slots int    `json:"slots"`
	// MemoryBudget of zero stands for most of the host's memory.
	MemoryBudget job.Size `json:"memory_budget"`
	// Backend is a list with commas, which Backends reads.
	Backend         string       `json:"backend"`
	Guest           string       `json:"guest"`
	RedisTenant     string       `json:"redis_tenant"`
	Lease           job.Duration `json:"lease"`
	UnrunnableAfter job.Duration `json:"unrunnable_after"`
	Ceilings        job.Limits   `json:"ceilings"`
	// Runtimes has the built-in ones, with the file's laid over them.
	Runtimes map[string]executor.Runtime `json:"runtimes"`

	API         API                   `json:"api"`
	Netguard    Netguard              `json:"netguard"`
	Credentials map[string]Credential `json:"credentials"`
	CodeURL     CodeURL               `json:"code_url"`
	Packages    Packages              `json:"packages"`

	Pool struct {
		Size        int          `json:"size"`
		IdleTimeout job.Duration `json:"idle_timeout"`
		MaxAge      job.Duration `json:"max_age"`
		Warm        []string     `json:"warm"`
	} `json:"pool"`
	Blobs struct {
		URL string `json:"url"`
		// Ceiling bounds a job's files in each direction.
		Ceiling   job.Size `json:"ceiling"`
		CacheDir  string   `json:"cache_dir"`
		CacheSize job.Size `json:"cache_size"`
	} `json:"blobs"`
	Ledger struct {
		// Key is the file of the signing key, PublicKey the verifier key or its file, and Checkpoints a folder.
		Key         string `json:"key"`
		PublicKey   string `json:"public_key"`
		Checkpoints string `json:"checkpoints"`
		// WorkerKey is the file of the key with which a worker that lacks Key signs its runs.
		WorkerKey string    `json:"worker_key"`
		Witnesses []Witness `json:"witnesses"`
	} `json:"ledger"`
	Images struct {
		Allow  []string `json:"allow"`
		Mirror string   `json:"mirror"`
		// OnDemand has a worker build a runtime's image when a job first needs it. `worker dev` always does.
		OnDemand bool `json:"on_demand"`
		// Registry is the repository that the fleet's workers share, as HOST/PATH.
		Registry string   `json:"registry"`
		Budget   job.Size `json:"budget"`
	} `json:"images"`
	Repos  Repos `json:"repos"`
	Docker struct {
		Runtime string `json:"runtime"`
	} `json:"docker"`
	MicroVM struct {
		Dir     string `json:"dir"`
		Emulate bool   `json:"emulate"`
	} `json:"microvm"`
	Mounts       []executor.Mount `json:"mounts"`
	TenantMounts []TenantMount    `json:"tenant_mounts"`
	// HostCertificates has jobs trust the certificates that this host does.
	HostCertificates bool `json:"host_certificates"`
	Secrets          struct {
		Key string `json:"key"`
	} `json:"secrets"`
	Workspaces struct {
		Max              int          `json:"max"`
		IdleTimeout      job.Duration `json:"idle_timeout"`
		SnapshotInterval job.Duration `json:"snapshot_interval"`
		Warm             []string     `json:"warm"`
		DiskDir          string       `json:"disk_dir"`
	} `json:"workspaces"`
	Metrics struct {
		Listen string `json:"listen"`
	} `json:"metrics"`
	Log struct {
		Level  slog.Level `json:"level"`
		Format string     `json:"format"`
	} `json:"log"`
}

// TenantMount is a read-only folder that some tenants' jobs may ask for by name.
type TenantMount struct {
	Name    string   `json:"name"`
	Tenants []string `json:"tenants"`
	Source  string   `json:"source"`
	Target  string   `json:"target"`
}

// Mount returns the folder.
func (m TenantMount) Mount() executor.Mount {
	return executor.Mount{Source: m.Source, Target: m.Target}
}

func (m TenantMount) validate() error {
	if len(m.Tenants) == 0 {
		return errors.New(`tenants: name those that may use it, or "*" for all`)
	} else if (job.Job{Cmd: ":", Mounts: []string{m.Name}}).Validate() != nil {
		return fmt.Errorf("name: %.70q must be lower-case letters, digits, dashes and underscores", m.Name)
	}
	return m.Mount().Validate()
}

func defaults() Settings {
	s := Settings{
		Tenant: "default", RedisTenant: "default", Slots: runtime.NumCPU(),
		Lease: job.Duration(4 * time.Second), UnrunnableAfter: job.Duration(10 * time.Minute),
		Ceilings: job.Limits{
			Wall: job.Duration(time.Hour), CPU: job.Duration(4 * time.Hour), Setup: job.Duration(30 * time.Minute),
			Memory: 8 * job.GiB, Output: 256 * job.MiB, Disk: 8 * job.GiB, Processes: 1024, CPUs: 16,
		},
	}
	s.Host, _ = os.Hostname()
	s.API.defaults()
	s.Packages.OnDemand, s.Packages.Cache = true, 32
	s.Blobs.Ceiling = job.MaxFileData
	s.Images.Budget, s.Repos.CacheSize, s.Repos.SharedKernel = 20*job.GiB, 4*job.GiB, true
	s.Log.Format = "text"
	s.Workspaces.Max, s.Workspaces.IdleTimeout = 16, job.Duration(30*time.Minute)
	s.Workspaces.SnapshotInterval, s.Workspaces.DiskDir = job.Duration(10*time.Second), "/var/tmp"
	return s
}

func (s *Settings) check() error {
	if s.Pool.Warm == nil {
		s.Pool.Warm = []string{"bash", "python", "node"}
	}
	if s.Images.Allow == nil {
		s.Images.Allow = []string{"sandtrail/*"}
	}
	for i, m := range s.Mounts {
		if err := m.Validate(); err != nil {
			return fmt.Errorf("mounts[%d]: %w", i, err)
		}
	}
	for i, m := range s.TenantMounts {
		if err := m.validate(); err != nil {
			return fmt.Errorf("tenant_mounts[%d]: %w", i, err)
		}
	}
	switch {
	case s.Workspaces.Max < 0:
		return errors.New("workspaces.max: must not be negative")
	case s.Blobs.Ceiling > job.MaxFileData:
		return fmt.Errorf("blobs.ceiling: must be at most %v", job.MaxFileData)
	case s.Slots < 0:
		return errors.New("slots: must not be negative")
	case s.Pool.Size < 0:
		return errors.New("pool.size: must not be negative")
	case s.Lease < job.Duration(time.Second):
		return errors.New("lease: must be at least 1s")
	case s.Ceilings.Processes < 1 || s.Ceilings.CPUs <= 0:
		return errors.New("ceilings: processes and cpus must be above zero")
	case s.Log.Format != "text" && s.Log.Format != "json":
		return fmt.Errorf("log.format: %q is neither text nor json", s.Log.Format)
	}
	return cmp.Or(job.ValidateName("host", s.Host), job.ValidateName("redis_tenant", s.RedisTenant), s.checkBackends(), s.mergeRuntimes(), s.checkNetwork(), s.checkRepos(), s.API.check())
}

func (s *Settings) mergeRuntimes() (err error) {
	s.Runtimes, err = executor.MergeRuntimes(executor.BuiltinRuntimes(), s.Runtimes)
	return err
}

// RequireDatabase returns an error that says what to set, if no database is configured.
func (s *Settings) RequireDatabase() error {
	if s.DatabaseURL == "" {
		return errors.New("no fleet is known: start `worker dev`, or set SANDTRAIL_DATABASE_URL and SANDTRAIL_REDIS_URL")
	}
	return nil
}

// RequireFleet is like RequireDatabase, for a command that needs Redis too.
func (s *Settings) RequireFleet() error {
	if s.DatabaseURL != "" && s.RedisURL == "" {
		return errors.New("SANDTRAIL_DATABASE_URL is set but SANDTRAIL_REDIS_URL is not")
	}
	return s.RequireDatabase()
}

// Logger writes to standard error.
func (s *Settings) Logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: s.Log.Level}
	if s.Log.Format == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}
