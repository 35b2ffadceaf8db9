package api

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/store"
)

// beat is how often a request that stays open has its key checked and, if it streams, shows a sign of life.
const beat = 5 * time.Second

var errStopping = refuse(http.StatusServiceUnavailable, "unavailable", "this server is stopping; ask again")

// call is one request of a known key. It is the http.ResponseWriter of its answer.
type call struct {
	http.ResponseWriter
	server  *Server
	request *http.Request
	key     store.APIKey
	digest  apikey.Digest
	// tenant is the one whose jobs exist for this call, or empty for a key that reads those of all.
	tenant string
	client *client.Client
	// operation names the route, and status is that of the answer once it has begun.
	operation string
	status    int
	held      bool
	// writing keeps a heartbeat out of the middle of an item, and guards heartbeat.
	writing   sync.Mutex
	heartbeat string
}

type callKey struct{}

// admit passes a request to its route if its key is good. No route can be reached in another way.
func (s *Server) admit(w http.ResponseWriter, r *http.Request) {
	c := &call{ResponseWriter: w, server: s, operation: "none"}
	c.request = r.WithContext(context.WithValue(r.Context(), callKey{}, c))
	defer func(began time.Time) {
		s.metrics.served(c.operation, c.status)
		s.Logger.Debug("request", "operation", c.operation, "status", c.status, "key", c.key.ID, "took", time.Since(began))
	}(time.Now())
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'; sandbox")
	if r.ContentLength != 0 {
		// This bounds the wait for a body that nobody reads.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(stall))
	}
	var err error
	if c.key, c.digest, err = s.gate.enter(r); err == nil {
		err = s.checkTarget(r)
	}
	if err != nil {
		c.fail(err)
		return
	}
	if c.key.Tenant != store.AnyTenant {
		c.tenant = c.key.Tenant
	}
	c.client = client.Confined(s.Store, s.Queue, c.tenant, c.key.Actor)
	s.routes.ServeHTTP(c, c.request)
}

// checkTarget refuses a URL that no route takes, or whose text Postgres could not hold. Go would pass
// over a malformed parameter, and so widen a filter.
func (s *Server) checkTarget(r *http.Request) error {
	unfit := func(text string) bool { return !utf8.ValidString(text) || strings.ContainsRune(text, 0) }
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return refuse(http.StatusBadRequest, "malformed", "the query cannot be read: %v", err)
	} else if unfit(r.URL.Path) {
		return invalid("path", "must be UTF-8 with no NUL")
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if slices.ContainsFunc(query[name], unfit) {
			return invalid(name, "must be UTF-8 with no NUL")
		}
	}
	if _, pattern := s.routes.Handler(r); pattern != "" {
		return nil
	}
	allowed := slices.DeleteFunc([]string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete}, func(method string) bool {
		_, pattern := s.routes.Handler(&http.Request{Method: method, URL: r.URL})
		return pattern == ""
	})
	if len(allowed) == 0 {
		return refuse(http.StatusNotFound, "no_route", "there is no such route; /openapi.json lists them")
	}
	p := refuse(http.StatusMethodNotAllowed, "no_route", "this route takes %s", strings.Join(allowed, " or "))
	p.allow = strings.Join(allowed, ", ")
	return p
}

func (c *call) need(scopes ...apikey.Scope) error {
	for _, scope := range scopes {
		if !c.key.HasScope(scope) {
			return refuse(http.StatusForbidden, "scope", "this needs a key with the scope %s", scope)
		}
	}
	return nil
}

// Unwrap serves http.ResponseController.
func (c *call) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c *call) WriteHeader(status int) {
	c.status = status
	c.ResponseWriter.WriteHeader(status)
}

// Write gives up on a reader that has stopped, however long a steady one takes.
func (c *call) Write(p []byte) (written int, err error) {
	if c.status == 0 {
		c.status = http.StatusOK
	}
	for part := range slices.Chunk(p, 64<<10) {
		_ = http.NewResponseController(c).SetWriteDeadline(time.Now().Add(stall))
		n, err := c.ResponseWriter.Write(part)
		if written += n; err != nil {
			return written, errors.Join(errGone, err)
		}
	}
	return written, nil
}

func writeJSON[T any](c *call, status int, value T) error {
	if c.Header().Get("Content-Type") == "" {
		c.Header().Set("Content-Type", "application/json")
	}
	c.WriteHeader(status)
	return json.NewEncoder(c).Encode(value)
}

// begin starts an answer that comes piece by piece, unless it has begun. While the call is held, heartbeat
// is sent between the pieces.
func (c *call) begin(contentType, heartbeat string) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.status == 0 {
		c.Header().Set("Content-Type", contentType)
		c.Header().Set("X-Accel-Buffering", "no")
		c.WriteHeader(http.StatusOK)
		c.heartbeat = heartbeat
	}
}

// send writes one piece and lets it go out at once.
func (c *call) send(write func() error) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	controller := http.NewResponseController(c)
	if err := write(); err != nil || c.status == 0 {
		return err
	}
	_ = controller.SetWriteDeadline(time.Now().Add(stall))
	if err := controller.Flush(); err != nil {
		return errors.Join(errGone, err)
	}
	return controller.SetWriteDeadline(time.Time{})
}

// hold runs the part of a call that may last. Its context ends when the server stops or the key is no
// longer good, and the error then says which.
func (c *call) hold(ctx context.Context, last func(context.Context) error) error {
	if c.held {
		return last(ctx)
	}
	closeStream, err := c.server.gate.openStream(c.digest)
	if err != nil {
		return err
	}
	defer closeStream()
	c.held = true
	defer func() { c.held = false }()
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watching.Go(func() { cancel(c.watch(ctx)) })
	if err = last(ctx); err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (c *call) watch(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-c.server.stopping:
			return errStopping
		case <-time.After(beat):
		}
		if _, err := c.server.gate.check(ctx, c.digest); err != nil {
			return err
		}
		if err := c.send(func() (err error) {
			if c.heartbeat != "" {
				_, err = c.Write([]byte(c.heartbeat))
			}
			return err
		}); err != nil {
			return err
		}
	}
}
