package api

import (
	"context"
	"maps"
	"slices"
)

type runtimeList struct {
	Runtimes []runtimeInfo `json:"runtimes"`
}

type runtimeInfo struct {
	Name       string   `json:"name"`
	Extensions []string `json:"extensions"`
	Versions   []string `json:"versions" doc:"Those of the workers' images; empty until a worker has built one"`
}

func (s *Server) runtimeRoutes() {
	handleJSON(s, route{pattern: "GET /v1/runtimes", id: "list-runtimes", summary: "List the runtimes and their versions", scopes: anyKey},
		func(ctx context.Context, _ *call, _ *noParams) (list runtimeList, err error) {
			versions, err := s.Store.RuntimeVersions(ctx)
			names := slices.AppendSeq(slices.Collect(maps.Keys(versions)), maps.Keys(s.Runtimes))
			slices.Sort(names)
			for _, name := range slices.Compact(names) {
				list.Runtimes = append(list.Runtimes, runtimeInfo{name, append([]string{}, s.Runtimes[name].Extensions...), append([]string{}, versions[name]...)})
			}
			return list, err
		})
}
