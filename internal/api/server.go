// Package api serves Sandtrail over HTTP. All state that a request depends on is in Postgres, so any number of replicas
// can serve one fleet.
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
	"github.com/hashicorp/golang-lru/v2/expirable"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/internal/api/console"
	"github.com/sandtrail/sandtrail/internal/api/e2b"
	"github.com/sandtrail/sandtrail/internal/api/judge0"
	"github.com/sandtrail/sandtrail/internal/api/sso"
	"github.com/sandtrail/sandtrail/internal/api/webhook"
	"github.com/sandtrail/sandtrail/internal/audit/access"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/queue"
	"github.com/sandtrail/sandtrail/store"
)

const (
	// idleTimeout is how long a client may send or read nothing in the middle of a request. It also limits the database
	// calls that run detached from a request.
	idleTimeout = 30 * time.Second
	// shutdownTimeout is how long requests in progress may continue after the server is told to stop.
	shutdownTimeout = 20 * time.Second
)

// Config is what a Server needs. The caller remains responsible for closing Store and Queue.
type Config struct {
	Settings settings.API
	// MaxFileData is the operator's ceiling on a job's files.
	MaxFileData job.Size
	// Ceilings are the operator's, as Judge0's routes report them. Workers enforce their own.
	Ceilings job.Limits
	// Judge0Languages must name only runtimes that are in Runtimes.
	Judge0Languages judge0.Languages
	// Runtimes are the fleet's, for Judge0's languages and E2B's templates.
	Runtimes map[string]executor.Runtime
	Version  string
	Store    *store.Store
	Queue    *queue.Queue
	Logger   *slog.Logger
	// Dial opens the connections for webhooks, and enforces the operator's network policy.
	Dial webhook.Dial
	// SSO is nil without single sign-on.
	SSO *sso.Provider
}

// Server is one replica of the API.
type Server struct {
	Config
	routes   *http.ServeMux
	spec     huma.API
	auth     *authenticator
	follower *jobFollower
	reads    *access.Recorder
	metrics  *metrics
	active   activeCalls
	judge0   judge0.Translator
	e2b      *e2b.Server
	// bodyMemory limits the total size of the large bodies that are being parsed.
	bodyMemory  *semaphore.Weighted
	sharedReads singleflight.Group
	exports     *semaphore.Weighted
	// recordedFeeds has the keys and filters whose following of events has lately been put on the record.
	recordedFeeds *expirable.LRU[string, struct{}]
	// previewDomain is what follows the token in the host of a preview.
	previewDomain string
	// stopping is closed at shutdown. It ends waits and streams, which clients can resume on another replica.
	stopping chan struct{}
}

// New returns a Server. Serve may be called on it only once.
func New(config Config) *Server {
	s := &Server{
		Config: config, routes: http.NewServeMux(), auth: newAuthenticator(config), follower: newJobFollower(config),
		bodyMemory: semaphore.NewWeighted(int64(config.Settings.MaxBody)), stopping: make(chan struct{}),
		reads: access.NewRecorder(config.Store), recordedFeeds: expirable.NewLRU[string, struct{}](maxRecordedFeeds, nil, feedRecordInterval),
		exports: semaphore.NewWeighted(maxExports),
		active:  activeCalls{cancels: map[*call]context.CancelCauseFunc{}},
		judge0:  judge0.Translator{Languages: config.Judge0Languages, Defaults: judge0.Defaults(config.Ceilings)},
		e2b:     e2b.New(e2b.Config{Store: config.Store, Queue: config.Queue, Runtimes: config.Runtimes, Ceilings: config.Ceilings, Logger: config.Logger}),
	}
	s.spec, s.metrics = newSpec(s.routes, config.Version), newMetrics(s)
	s.jobRoutes()
	s.outputRoutes()
	s.fileRoutes()
	s.contentRoutes()
	s.batchRoutes()
	s.gradebookRoutes()
	s.workspaceRoutes()
	s.workspaceFileRoutes()
	s.socketRoutes()
	s.previewRoutes()
	s.webhookRoutes()
	s.auditRoutes()
	s.searchRoutes()
	s.exportRoutes()
	s.replayRoutes()
	s.erasureRoutes()
	s.runtimeRoutes()
	s.keyRoutes()
	s.fleetRoutes()
	s.metricsRoute()
	s.openAPIRoute()
	s.judge0Routes()
	finishSpec(s.spec.OpenAPI())
	return s
}

// handler requires a key for everything but the health checks, signing in and the console's static files, which hold no
// data. CORS applies only to the routes that need a key, and so never to the console or a preview.
func (s *Server) handler() http.Handler {
	open := http.NewServeMux()
	open.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	open.HandleFunc("GET /readyz", s.serveReadiness)
	open.Handle("GET /console/", http.StripPrefix("/console", console.Handler()))
	open.Handle("GET /{$}", http.RedirectHandler("console/", http.StatusFound))
	open.Handle("/", withCORS(s.Settings.CORSOrigins, http.HandlerFunc(s.serveAuthenticated)))
	open.Handle("/mcp", withCORS(s.Settings.CORSOrigins, s.mcpHandler()))
	s.e2bRoutes(open)
	s.signInRoutes(open)
	return s.withPreviews(withHostCheck(s.Settings.Hosts, withJudge0Paths(open)))
}

func (s *Server) serveReadiness(w http.ResponseWriter, r *http.Request) {
	_, err := sharedRead(r.Context(), &s.sharedReads, "ready", func(ctx context.Context) (struct{}, error) {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		if err := s.Store.Ping(ctx); err != nil {
			return struct{}{}, fmt.Errorf("ping Postgres: %w", err)
		}
		return struct{}{}, s.Queue.Ping(ctx)
	})
	if err != nil {
		s.Logger.Warn("not ready", "error", err)
		http.Error(w, "Postgres or Redis does not answer", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// Serve handles requests and sends webhooks until ctx ends. It then ends the streams, which clients can resume, and
// lets other requests finish.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	// Reads are recorded until the last request has ended.
	var recorder, tasks sync.WaitGroup
	recording, stopRecording := context.WithCancel(context.WithoutCancel(ctx))
	recorder.Go(func() { s.reads.Run(recording, s.Logger) })
	defer recorder.Wait()
	defer stopRecording()
	defer tasks.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	server := &http.Server{
		Handler: s.handler(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(s.Logger.Handler(), slog.LevelWarn),
	}
	tasks.Go(func() { s.follower.poll(ctx) })
	tasks.Go(func() { s.watchDatabase(ctx) })
	tasks.Go(func() { s.sendWebhooks(ctx) })
	tasks.Go(func() { s.e2b.Expire(ctx) })
	tasks.Go(func() {
		<-ctx.Done()
		close(s.stopping)
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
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
