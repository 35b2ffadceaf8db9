package api

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sandtrail/sandtrail/store"
)

// A history has this many buckets.
const buckets = 60

type fleetState struct {
	store.Status
	Waiting []store.Wait `json:"waiting" doc:"Why the tenant's own jobs wait"`
}

type historyQuery struct {
	Minutes int `query:"minutes" default:"15" minimum:"1" maximum:"1440"`
}

type history struct {
	Seconds int                   `json:"bucket_seconds"`
	Buckets []store.HistoryBucket `json:"buckets"`
}

func (s *Server) fleetRoutes() {
	answer(s, route{pattern: "GET /v1/key", id: "get-key", summary: "Describe the key that asks", needs: anyKey},
		func(_ context.Context, c *call, _ *none) (store.APIKey, error) { return c.key, nil })
	answer(s, route{pattern: "GET /v1/fleet", id: "get-fleet", summary: "Get the fleet's hosts and queues", needs: operating},
		func(ctx context.Context, c *call, _ *none) (state fleetState, err error) {
			if state.Status, err = s.Store.Status(ctx); err == nil {
				state.Waiting, err = s.Store.Waiting(ctx, state.Hosts)
			}
			state.Waiting = slices.DeleteFunc(state.Waiting, func(w store.Wait) bool { return c.tenant != "" && w.Tenant != c.tenant })
			return state, err
		})
	answer(s, route{pattern: "GET /v1/fleet/history", id: "get-history", summary: "Get the fleet's recent throughput and waits", needs: operating},
		func(ctx context.Context, _ *call, q *historyQuery) (history, error) {
			return share(ctx, &s.flights, fmt.Sprint("history ", q.Minutes), func(ctx context.Context) (history, error) { return s.history(ctx, q.Minutes) })
		})
	scrape := promhttp.HandlerFor(s.metrics.registry, promhttp.HandlerOpts{})
	handle(s, route{pattern: "GET /metrics", id: "get-metrics", summary: "Get this replica's metrics", needs: operating, gives: as[string]("text/plain")},
		func(_ context.Context, c *call, _ *none) error {
			scrape.ServeHTTP(c, c.request)
			return nil
		})
	handle(s, route{pattern: "GET /openapi.json", id: "get-openapi", summary: "Get this document", needs: anyKey, gives: as[map[string]any](jsonType)},
		func(_ context.Context, c *call, _ *none) error { return writeJSON(c, http.StatusOK, s.spec.OpenAPI()) })
}

func (s *Server) history(ctx context.Context, minutes int) (h history, err error) {
	h.Seconds = minutes * 60 / buckets
	h.Buckets, err = s.Store.History(ctx, time.Duration(h.Seconds)*time.Second, buckets)
	return h, err
}

type metrics struct {
	registry *prometheus.Registry
	requests *prometheus.CounterVec
}

func newMetrics(s *Server) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	ours := promauto.With(prometheus.WrapRegistererWithPrefix("sandtrail_api_", registry))
	ours.NewGaugeFunc(prometheus.GaugeOpts{Name: "streams", Help: "Streams and waits that are open."}, s.gate.openStreams)
	ours.NewGaugeFunc(prometheus.GaugeOpts{Name: "database_connections", Help: "Connections to Postgres."},
		func() float64 { return float64(s.Store.OpenConnections()) })
	return &metrics{registry, ours.NewCounterVec(
		prometheus.CounterOpts{Name: "requests_total", Help: "Requests that have ended. Status 0 is one whose caller left first."}, []string{"operation", "status"})}
}

func (m *metrics) served(operation string, status int) {
	m.requests.WithLabelValues(operation, strconv.Itoa(status)).Inc()
}
