package api

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/internal/api/judge0"
	"github.com/sandtrail/sandtrail/internal/api/webhook"
	"github.com/sandtrail/sandtrail/job"
)

// judge0Config is the answer of /config_info. Times are in seconds, and sizes in KB.
type judge0Config struct {
	judge0.Options
	MaxCPUTime      float64 `json:"max_cpu_time_limit"`
	MaxCPUExtraTime float64 `json:"max_cpu_extra_time"`
	MaxWallTime     float64 `json:"max_wall_time_limit"`
	MaxMemory       int64   `json:"max_memory_limit"`
	MaxStack        int64   `json:"max_stack_limit"`
	MaxProcesses    int     `json:"max_max_processes_and_or_threads"`
	MaxOutput       int64   `json:"max_max_file_size"`
	MaxExtracted    int64   `json:"max_extract_size"`
	MaxRuns         int64   `json:"max_number_of_runs"`
	MaxBatch        int     `json:"max_submission_batch_size"`
	MaxQueued       int32   `json:"max_queue_size" doc:"The tenant's cap, or 2147483647 if it has none"`

	CompiledLanguages []string `json:"allowed_languages_for_compile_options"`
	CallbackTries     int      `json:"callbacks_max_tries"`
	CallbackTimeout   float64  `json:"callbacks_timeout"`
	CacheDuration     float64  `json:"submission_cache_duration"`

	Maintenance      bool `json:"maintenance_mode"`
	Wait             bool `json:"enable_wait_result"`
	CompilerOptions  bool `json:"enable_compiler_options"`
	Arguments        bool `json:"enable_command_line_arguments"`
	Delete           bool `json:"enable_submission_delete"`
	Callbacks        bool `json:"enable_callbacks"`
	Files            bool `json:"enable_additional_files"`
	Batches          bool `json:"enable_batched_submissions"`
	AllowNetwork     bool `json:"allow_enable_network"`
	AllowTimeApart   bool `json:"allow_enable_per_process_and_thread_time_limit"`
	AllowMemoryApart bool `json:"allow_enable_per_process_and_thread_memory_limit"`
	DocsAsHomepage   bool `json:"use_docs_as_homepage"`
	PlainByDefault   bool `json:"disable_implicit_base64_encoding"`
}

func getJudge0Config(ctx context.Context, c *call, _ *Judge0Params) (judge0Config, error) {
	s := c.server
	maxQueued, capped, err := s.Store.MaxQueued(ctx, c.key.Tenant)
	if !capped {
		maxQueued = math.MaxInt32
	}
	defaults, maxCPUTime := s.judge0.Defaults, time.Duration(s.Ceilings.CPU).Seconds()
	return judge0Config{
		Options: defaults, MaxCPUTime: maxCPUTime, MaxCPUExtraTime: maxCPUTime, MaxWallTime: time.Duration(s.Ceilings.Wall).Seconds(),
		MaxMemory: int64(s.Ceilings.Memory / job.KiB), MaxProcesses: s.Ceilings.Processes, MaxOutput: int64(s.Ceilings.Output / job.KiB),
		MaxExtracted: int64(min(job.MaxInput, s.MaxFileData) / job.KiB), MaxBatch: judge0.MaxBatch, MaxQueued: maxQueued,
		// These two options may have only their defaults.
		MaxStack: defaults.StackLimit, MaxRuns: defaults.NumberOfRuns,
		CompiledLanguages: compiledLanguageNames(s.Judge0Languages),
		CallbackTries:     1 + len(s.Settings.WebhookRetries), CallbackTimeout: webhook.ResponseTimeout.Seconds(),
		Wait: true, CompilerOptions: true, Arguments: true, Callbacks: true, Files: true, Batches: true, PlainByDefault: true,
	}, err
}

// compiledLanguageNames gives the first word of each name, which is how Judge0 lists them.
func compiledLanguageNames(languages judge0.Languages) []string {
	names := []string{}
	for _, language := range languages {
		if name, _, _ := strings.Cut(language.Name, " "); language.TakesCompilerOptions() && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
