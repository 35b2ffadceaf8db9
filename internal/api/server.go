// Package api serves Sandtrail over HTTP. It keeps nothing that a request depends on, so any number of
// replicas can serve one fleet.
package api

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/internal/api/console"
	"github.com/sandtrail/sandtrail/internal/api/webhook"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/queue"
	"github.com/sandtrail/sandtrail/store"
)

const (
	// stall is how long a caller may send or take nothing in the middle of a request.
	stall = 30 * time.Second
	// grace is how long requests under way may go on after the order to stop.
	grace = 20 * time.Second
)

// Config is what a Server needs. The connections stay the caller's.
type Config struct {
	Settings settings.API
	// Runtimes are the fleet's, for Judge0's languages.
	Runtimes map[string]executor.Runtime
	Version  string
	Store    *store.Store
	Queue    *queue.Queue
	Logger   *slog.Logger
	// Dial makes the connections of webhooks, and refuses those that the operator would.
	Dial webhook.Dial
}

// Server is one replica of the API.
type Server struct {
	Config
	routes  *http.ServeMux
	spec    huma.API
	gate    *gate
	feeds   *feeds
	metrics *metrics
	// parsing bounds the large bodies that are in memory at once.
	parsing *semaphore.Weighted
	flights singleflight.Group
	// stopping is closed when those who wait should go to another replica.
	stopping chan struct{}
}

// New returns a Server that can Serve once.
func New(config Config) *Server {
	s := &Server{
		Config: config, routes: http.NewServeMux(), gate: newGate(config), feeds: newFeeds(config),
		parsing: semaphore.NewWeighted(int64(config.Settings.MaxBody)), stopping: make(chan struct{}),
	}
	s.spec, s.metrics = newSpec(s.routes, config.Version), newMetrics(s)
	s.jobRoutes()
	s.outputRoutes()
	s.batchRoutes()
	s.workspaceRoutes()
	s.webhookRoutes()
	s.auditRoutes()
	s.fleetRoutes()
	s.judge0Routes()
	finishSpec(s.spec.OpenAPI())
	return s
}

// handler lets through without a key only health and the console's own files, which hold no data.
func (s *Server) handler() http.Handler {
	open := http.NewServeMux()
	open.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	open.HandleFunc("GET /readyz", s.ready)
	open.Handle("GET /console/", http.StripPrefix("/console", console.Handler()))
	open.Handle("GET /{$}", http.RedirectHandler("console/", http.StatusFound))
	open.HandleFunc("/", s.admit)
	return open
}

func (s *Server) ready(w http.ResponseWriter, r *http.Request) {
	_, err := share(r.Context(), &s.flights, "ready", func(ctx context.Context) (struct{}, error) {
		return struct{}{}, errors.Join(s.Store.Ping(ctx), s.Queue.Ping(ctx))
	})
	if err != nil {
		s.Logger.Warn("not ready", "error", err)
		http.Error(w, "Postgres or Redis does not answer", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// Serve answers until ctx ends. It then ends the streams, which can be resumed, and lets other requests finish.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	server := &http.Server{
		Handler: s.handler(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(s.Logger.Handler(), slog.LevelWarn),
	}
	tasks.Go(func() { s.feeds.poll(ctx) })
	tasks.Go(func() { s.sendWebhooks(ctx) })
	tasks.Go(func() {
		<-ctx.Done()
		close(s.stopping)
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
		defer cancel()
		if server.Shutdown(last) != nil {
			_ = server.Close()
		}
	})
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// share lets all who ask the same at one time share one read, which none of them can cancel.
func share[T any](ctx context.Context, flights *singleflight.Group, key string, read func(context.Context) (T, error)) (value T, err error) {
	select {
	case <-ctx.Done():
		return value, context.Cause(ctx)
	case shared := <-flights.DoChan(key, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stall)
		defer cancel()
		return read(ctx)
	}):
		value, _ = shared.Val.(T)
		return value, shared.Err
	}
}
