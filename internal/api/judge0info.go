package api

import (
	"context"
	"net/http"
	"strings"

	"github.com/sandtrail/sandtrail/internal/api/judge0"
)

// judge0Version must be one for which the official client has a table of language ids.
const judge0Version = "1.14.0"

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
	handleJudge0Constant(s, "languages", "List the languages", s.Judge0Languages)
	handleJudge0Constant(s, "languages/all", "List the languages, of which none is archived", s.Judge0Languages)
	handleJudge0Constant(s, "statuses", "List the statuses", judge0.Statuses)
	about := judge0About{Version: judge0Version, Maintainer: "Sandtrail " + s.Version}
	handleJudge0Constant(s, "about", "Describe this server", about)
	about.Version += "-extra"
	handleJudge0Constant(s, "extra/about", "Describe this server to a client of Judge0 Extra CE", about)
	handleJSON(s, route{pattern: "GET /judge0/config_info", id: "judge0-config_info", summary: "Get the defaults, the ceilings, and what is supported", scopes: anyKey}, getJudge0Config)
	handle(s, route{pattern: "POST /judge0/authenticate", id: "judge0-authenticate", summary: "Check a key", scopes: anyKey}, judge0KeyAccepted)
	handleJSON(s, route{pattern: "GET /judge0/languages/{id}", id: "judge0-language", summary: "Describe a language", scopes: anyKey},
		func(_ context.Context, _ *call, p *judge0LanguageID) (judge0LanguageDetail, error) {
			language, served := s.Judge0Languages.Find(p.ID)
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
