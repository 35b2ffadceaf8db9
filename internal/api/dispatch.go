package api

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/store"
)

// routeMethods has every method that a route may have.
var routeMethods = []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete}

// serveAuthenticated checks a request's key and URL, then passes it to its route. It is the only way to reach a route.
func (s *Server) serveAuthenticated(w http.ResponseWriter, r *http.Request) {
	c := &call{ResponseWriter: w, server: s, operation: "none"}
	ctx, remove := s.active.add(r.Context(), c)
	defer remove()
	c.request = r.WithContext(context.WithValue(ctx, callKey{}, c))
	defer func(began time.Time) {
		s.metrics.countRequest(c.operation, c.status)
		s.Logger.Debug("request", "operation", c.operation, "status", c.status, "key", c.key.ID, "took", time.Since(began))
	}(time.Now())
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'; sandbox")
	if r.ContentLength != 0 {
		// Without a deadline, net/http would wait indefinitely to discard a body that the route does not read.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(idleTimeout))
	}
	var err error
	if c.key, c.digest, err = s.auth.authenticate(c.request); err == nil {
		err = s.checkTarget(r)
	}
	if err != nil {
		c.fail(err)
		return
	}
	if c.key.Tenant != store.AnyTenant {
		c.tenant = c.key.Tenant
	}
	c.client = client.Confined(s.Store, s.Queue, c.tenant, c.key.Actor).WithBlobs()
	s.routes.ServeHTTP(c, c.request)
}

// checkTarget rejects a URL that matches no route, or holds text that Postgres cannot store. It also rejects a
// malformed query, because net/http would drop the bad parameter and so widen a filter.
func (s *Server) checkTarget(r *http.Request) error {
	unstorable := func(text string) bool { return !utf8.ValidString(text) || strings.ContainsRune(text, 0) }
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return newProblem(http.StatusBadRequest, "malformed", "the query cannot be read: %v", err)
	} else if unstorable(r.URL.Path) {
		return invalid("path", "must be UTF-8 with no NUL")
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if slices.ContainsFunc(query[name], unstorable) {
			return invalid(name, "must be UTF-8 with no NUL")
		}
	}
	if _, pattern := s.routes.Handler(r); pattern != "" {
		return nil
	}
	allowed := slices.DeleteFunc(slices.Clone(routeMethods), func(method string) bool {
		_, pattern := s.routes.Handler(&http.Request{Method: method, URL: r.URL})
		return pattern == ""
	})
	if len(allowed) == 0 {
		return newProblem(http.StatusNotFound, "no_route", "there is no such route; /openapi.json lists them")
	}
	p := newProblem(http.StatusMethodNotAllowed, "no_route", "this route takes %s", strings.Join(allowed, " or "))
	p.allow = strings.Join(allowed, ", ")
	return p
}
