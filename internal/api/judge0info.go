package api

import (
	"context"
	"net/http"
	"strings"

	"github.com/sandtrail/sandtrail/internal/api/judge0"
)

type judge0LanguageID struct {
	Judge0Params
	ID int `path:"id"`
}

type judge0LanguageDetail struct {
	judge0.Language
	Archived   bool    `json:"is_archived"`
	SourceFile string  `json:"source_file"`
	Compile    *string `json:"compile_cmd"`
	Run        string  `json:"run_cmd"`
}

type judge0Config struct {
	judge0.Options
	Maintenance      bool `json:"maintenance_mode"`
	Wait             bool `json:"enable_wait_result"`
	CompilerOptions  bool `json:"enable_compiler_options"`
	Arguments        bool `json:"enable_command_line_arguments"`
	Delete           bool `json:"enable_submission_delete"`
	Callbacks        bool `json:"enable_callbacks"`
	Files            bool `json:"enable_additional_files"`
	Batches          bool `json:"enable_batched_submissions"`
	MaxBatch         int  `json:"max_submission_batch_size"`
	MaxRuns          int  `json:"max_number_of_runs"`
	AllowNetwork     bool `json:"allow_enable_network"`
	AllowTimeApart   bool `json:"allow_enable_per_process_and_thread_time_limit"`
	AllowMemoryApart bool `json:"allow_enable_per_process_and_thread_memory_limit"`
}

type judge0About struct {
	Version    string `json:"version" doc:"That of the Judge0 API that is spoken"`
	Homepage   string `json:"homepage"`
	SourceCode string `json:"source_code"`
	Maintainer string `json:"maintainer"`
}

func handleJudge0Constant[T any](s *Server, name, summary string, value T) {
	handleJSON(s, route{pattern: "GET " + judge0Prefix + name, id: "judge0-" + strings.ReplaceAll(name, "/", "-"), summary: summary, scopes: anyKey},
		func(context.Context, *call, *Judge0Params) (T, error) { return value, nil })
}

func (s *Server) judge0InfoRoutes() {
	handleJudge0Constant(s, "languages", "List the languages", judge0.Languages)
	handleJudge0Constant(s, "languages/all", "List the languages, of which none is archived", judge0.Languages)
	handleJudge0Constant(s, "statuses", "List the statuses", judge0.Statuses)
	handleJudge0Constant(s, "about", "Describe this server", judge0About{Version: "1.13.1", Maintainer: "Sandtrail " + s.Version})
	handleJudge0Constant(s, "config_info", "Get the defaults, and what is supported", judge0Config{
		Options: judge0.Defaults, Wait: true, Arguments: true, Callbacks: true, Files: true, Batches: true, MaxBatch: judge0.MaxBatch, MaxRuns: 1,
	})
	handleJSON(s, route{pattern: "GET /judge0/languages/{id}", id: "judge0-language", summary: "Describe a language", scopes: anyKey},
		func(_ context.Context, _ *call, p *judge0LanguageID) (judge0LanguageDetail, error) {
			language, served := judge0.FindLanguage(p.ID)
			if !served {
				return judge0LanguageDetail{}, newProblem(http.StatusNotFound, "no_language", "language with id %d doesn't exist", p.ID)
			}
			runtime := s.Runtimes[language.Runtime()]
			described := judge0LanguageDetail{Language: language, SourceFile: runtime.FileName, Run: strings.Join(runtime.Run, " ")}
			if len(runtime.Compile) > 0 {
				described.Compile = new(strings.Join(runtime.Compile, " "))
			}
			return described, nil
		})
}
