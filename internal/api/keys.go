package api

import (
	"context"
	"slices"

	"github.com/sandtrail/sandtrail/store"
)

type keyList struct {
	Keys []store.APIKey `json:"keys"`
}

func (s *Server) keyRoutes() {
	handleJSON(s, route{pattern: "GET /v1/key", id: "get-key", summary: "Describe the key that asks", scopes: anyKey},
		func(_ context.Context, c *call, _ *noParams) (store.APIKey, error) { return c.key, nil })
	handleJSON(s, route{pattern: "GET /v1/keys", id: "list-keys", summary: "List the tenant's API keys, oldest first", scopes: scopeAudit},
		func(ctx context.Context, c *call, _ *noParams) (keyList, error) {
			keys, err := s.Store.APIKeys(ctx)
			return keyList{slices.DeleteFunc(keys, func(k store.APIKey) bool { return c.tenant != "" && k.Tenant != c.tenant })}, err
		})
}
