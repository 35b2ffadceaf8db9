package api

import (
	"context"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

type metrics struct {
	registry *prometheus.Registry
	requests *prometheus.CounterVec
}

func newMetrics(s *Server) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	ours := promauto.With(prometheus.WrapRegistererWithPrefix("sandtrail_api_", registry))
	ours.NewGaugeFunc(prometheus.GaugeOpts{Name: "streams", Help: "Streams and waits that are open, as they count against api.streams."}, s.auth.openStreams)
	ours.NewGaugeFunc(prometheus.GaugeOpts{Name: "database_connections", Help: "Connections to Postgres."},
		func() float64 { return float64(s.Store.OpenConnections()) })
	return &metrics{registry, ours.NewCounterVec(
		prometheus.CounterOpts{Name: "requests_total", Help: "Requests that have ended. Status 0 is one whose caller left first."}, []string{"operation", "status"})}
}

func (m *metrics) countRequest(operation string, status int) {
	m.requests.WithLabelValues(operation, strconv.Itoa(status)).Inc()
}

func (s *Server) metricsRoute() {
	scrape := promhttp.HandlerFor(s.metrics.registry, promhttp.HandlerOpts{})
	handle(s, route{pattern: "GET /metrics", id: "get-metrics", summary: "Get this replica's metrics", scopes: scopeAdmin, response: bodyOf[string]("text/plain")},
		func(_ context.Context, c *call, _ *noParams) error {
			scrape.ServeHTTP(c, c.request)
			return nil
		})
}
