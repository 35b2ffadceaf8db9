package api

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sandtrail/sandtrail/store"
)

// historyBuckets is the number of intervals that a history is divided into.
const historyBuckets = 60

type fleetState struct {
	store.Status
	Waiting []store.Wait `json:"waiting" doc:"Why the tenant's own jobs wait"`
}

type keyList struct {
	Keys []store.APIKey `json:"keys"`
}

type historyQuery struct {
	Minutes int `query:"minutes" default:"15" minimum:"1" maximum:"1440"`
}

type history struct {
	Seconds int                   `json:"bucket_seconds"`
	Buckets []store.HistoryBucket `json:"buckets"`
}

func (s *Server) fleetRoutes() {
	handleJSON(s, route{pattern: "GET /v1/key", id: "get-key", summary: "Describe the key that asks", scopes: anyKey},
		func(_ context.Context, c *call, _ *noParams) (store.APIKey, error) { return c.key, nil })
	handleJSON(s, route{pattern: "GET /v1/keys", id: "list-keys", summary: "List the tenant's API keys, oldest first", scopes: scopeAudit},
		func(ctx context.Context, c *call, _ *noParams) (keyList, error) {
			keys, err := s.Store.APIKeys(ctx)
			return keyList{slices.DeleteFunc(keys, func(k store.APIKey) bool { return c.tenant != "" && k.Tenant != c.tenant })}, err
		})
	handleJSON(s, route{pattern: "GET /v1/fleet", id: "get-fleet", summary: "Get the fleet's hosts and queues", scopes: scopeAdmin},
		func(ctx context.Context, c *call, _ *noParams) (state fleetState, err error) {
			if state.Status, err = s.Store.Status(ctx); err == nil {
				state.Waiting, err = s.Store.Waiting(ctx, state.Hosts)
			}
			state.Waiting = slices.DeleteFunc(state.Waiting, func(w store.Wait) bool { return c.tenant != "" && w.Tenant != c.tenant })
			return state, err
		})
	handleJSON(s, route{pattern: "GET /v1/fleet/history", id: "get-history", summary: "Get the fleet's recent throughput and waits", scopes: scopeAdmin},
		func(ctx context.Context, _ *call, q *historyQuery) (history, error) {
			return sharedRead(ctx, &s.sharedReads, fmt.Sprint("history ", q.Minutes), func(ctx context.Context) (history, error) { return s.history(ctx, q.Minutes) })
		})
	scrape := promhttp.HandlerFor(s.metrics.registry, promhttp.HandlerOpts{})
	handle(s, route{pattern: "GET /metrics", id: "get-metrics", summary: "Get this replica's metrics", scopes: scopeAdmin, response: bodyOf[string]("text/plain")},
		func(_ context.Context, c *call, _ *noParams) error {
			scrape.ServeHTTP(c, c.request)
			return nil
		})
	handle(s, route{pattern: "GET /openapi.json", id: "get-openapi", summary: "Get this document", scopes: anyKey, response: bodyOf[map[string]any](jsonType)},
		func(_ context.Context, c *call, _ *noParams) error {
			return writeJSON(c, http.StatusOK, s.spec.OpenAPI())
		})
}

func (s *Server) history(ctx context.Context, minutes int) (h history, err error) {
	h.Seconds = minutes * 60 / historyBuckets
	h.Buckets, err = s.Store.History(ctx, time.Duration(h.Seconds)*time.Second, historyBuckets)
	return h, err
}
