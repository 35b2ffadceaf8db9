// Package e2b serves E2B's protocol. A sandbox is a workspace, a command is a process in it, and a cell is a job, so
// all of them are on the record. What Sandtrail cannot do is refused by name.
package e2b

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/queue"
	"github.com/sandtrail/sandtrail/store"
)

// Prefix starts the paths of the control API, and SandboxPrefix those of the calls inside a sandbox.
const (
	Prefix        = "/e2b"
	SandboxPrefix = Prefix + "/envd"
)

const (
	// envdVersion is that of E2B's own agent, from which its clients tell which features they may use.
	envdVersion = "0.6.4"
	userName    = "user"
	home        = "/home/" + userName
	// pollInterval is how often a request looks again at a sandbox that is between two states.
	pollInterval   = 50 * time.Millisecond
	cleanUpTimeout = 30 * time.Second
)

// Call is one request whose key has been checked, and the writer of its response. The API implements it, and so
// applies its own limits.
type Call interface {
	http.ResponseWriter
	http.Flusher
	// Key is the API key that makes the request, or for which a sandbox's token stands.
	Key() (key store.APIKey, digest [32]byte)
	// Client is confined to the key's tenant.
	Client() *client.Client
	// LongRunning runs a wait or a stream, and ends it if the key is revoked or the server stops.
	LongRunning(ctx context.Context, work func(context.Context) error) error
	// Transfer runs an upload or a download.
	Transfer(work func() error) error
	// Follow passes each the pages of a job's events after a sequence number, until the job has ended.
	Follow(ctx context.Context, id job.ID, after int64, each func(store.Page) error) error
	// RecordCodeRead must succeed before a job's command is sent.
	RecordCodeRead(ctx context.Context, id job.ID) error
	// Explain returns what the caller may be told of an error. Fail answers with that.
	Explain(err error) *Error
	Fail(err error)
}

// Error is a refusal, in the form that E2B's clients read.
type Error struct {
	Status  int    `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

func refuse(status int, format string, args ...any) error {
	return &Error{status, fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) error { return refuse(http.StatusBadRequest, format, args...) }

func unsupported(what, why string) error {
	return invalid("Sandtrail does not support %s: %s", what, why)
}

// Config is what a Server needs.
type Config struct {
	Store    *store.Store
	Queue    *queue.Queue
	Runtimes map[string]executor.Runtime
	Ceilings job.Limits
	Logger   *slog.Logger
}

// Server keeps no state of its own, so any replica can take any request.
type Server struct {
	Config
	// Domain follows PORT-ID. in the host of a sandbox's port. It must be set before the first request.
	Domain string

	control, inside *http.ServeMux
}

// New returns a Server. Some replica must run its Expire.
func New(config Config) *Server {
	s := &Server{Config: config, control: http.NewServeMux(), inside: http.NewServeMux()}
	for pattern, serve := range map[string]handler{
		"POST /sandboxes": create, "POST /v2/sandboxes": create, "GET /sandboxes": listRunning, "GET /v2/sandboxes": list,
		"GET /sandboxes/{id}": withSandbox(describe), "DELETE /sandboxes/{id}": withSandbox(kill),
		"POST /sandboxes/{id}/connect": withSandbox(reconnect), "POST /v2/sandboxes/{id}/connect": withSandbox(reconnect),
		"POST /sandboxes/{id}/timeout": withSandbox(setTimeout), "POST /sandboxes/{id}/pause": withSandbox(pause),
		"POST /sandboxes/{id}/fork": withSandbox(fork), "POST /sandboxes/{id}/snapshots": withSandbox(takeSnapshot),
		"GET /sandboxes/{id}/metrics": withSandbox(measure), "PUT /sandboxes/{id}/network": withSandbox(updateNetwork),
		"GET /snapshots": listSnapshots, "DELETE /templates/{id}": deleteSnapshot, "/": refuseRoute,
	} {
		s.control.Handle(pattern, serve)
	}
	for pattern, serve := range map[string]handler{
		"GET /health": func(_ context.Context, c *call) error { return c.noContent(nil) },
		"GET /files":  download, "POST /files": upload, "POST /execute": execute,
		"GET /contexts": listContexts, "POST /contexts": createContext, "DELETE /contexts/{id}": removeContext,
		"POST /contexts/{id}/restart": restartContext, "/": refuseRoute,
	} {
		s.inside.Handle(pattern, serve)
	}
	routeProcesses(s.inside)
	routeFilesystem(s.inside)
	return s
}

// ServeControl answers a request of the control API, whose path has lost its Prefix.
func (s *Server) ServeControl(w Call, r *http.Request) { s.serve(s.control, w, r, store.Sandbox{}) }

// ServeSandbox answers a call inside a sandbox that Authorize has returned. Its path has lost its SandboxPrefix.
func (s *Server) ServeSandbox(w Call, r *http.Request, sandbox store.Sandbox) {
	key, _ := w.Key()
	err := checkUser(r)
	if err == nil {
		err = s.Wake(r.Context(), sandbox, key.Actor)
	}
	if err != nil {
		w.Fail(err)
		return
	}
	s.serve(s.inside, w, r, sandbox)
}

func (s *Server) serve(routes *http.ServeMux, w Call, r *http.Request, sandbox store.Sandbox) {
	key, _ := w.Key()
	c := &call{Call: w, server: s, by: store.Origin{Tenant: key.Tenant, Actor: key.Actor, KeyID: key.ID}, sandbox: sandbox}
	c.request = r.WithContext(context.WithValue(r.Context(), callKey{}, c))
	routes.ServeHTTP(w, c.request)
}

// call is one request, and the sandbox that it concerns, if any.
type call struct {
	Call
	server  *Server
	request *http.Request
	by      store.Origin
	sandbox store.Sandbox
}

type callKey struct{}

func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

func (c *call) workspace() client.Workspace { return c.Client().Workspace(c.sandbox.ID) }

// handler is a route that writes its own response, unless it returns an error.
type handler func(context.Context, *call) error

func (h handler) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	c := callOf(r.Context())
	if err := h(r.Context(), c); err != nil {
		c.Fail(err)
	}
}

func refuseRoute(_ context.Context, c *call) error {
	return refuse(http.StatusNotImplemented, "Sandtrail does not support E2B's %s %.200s", c.request.Method, c.request.URL.Path)
}

func respond[T any](c *call, status int, value T) error {
	c.Header().Set("Content-Type", "application/json")
	c.WriteHeader(status)
	return json.NewEncoder(c).Encode(value)
}

func (c *call) noContent(err error) error {
	if err == nil {
		c.WriteHeader(http.StatusNoContent)
	}
	return err
}

func sleep(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(length):
		return nil
	}
}

// cleanUp undoes something even if the request has ended. A failure has nobody to be told to.
func cleanUp(ctx context.Context, undo func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
	defer cancel()
	_ = undo(ctx)
}
