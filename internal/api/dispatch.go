package api

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/audit/access"
	"github.com/sandtrail/sandtrail/internal/lib/traceparent"
	"github.com/sandtrail/sandtrail/store"
)

// routeMethods has every method that a route may have.
var routeMethods = []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete}

// serveAuthenticated checks a request's key and URL, then passes it to its route. It is the only way to reach a route.
func (s *Server) serveAuthenticated(w http.ResponseWriter, r *http.Request) {
	s.serveCall(w, r, func(c *call) error {
		token := bearerToken(r)
		if strings.HasPrefix(r.URL.Path, judge0Prefix) {
			token, c.sendProblem = cmp.Or(token, strings.TrimSpace(r.Header.Get(judge0Header))), c.failAsJudge0
		}
		if err := c.authenticate(token); err != nil {
			return err
		} else if err := cmp.Or(checkURL(r), s.checkRoute(r)); err != nil {
			return err
		}
		s.routes.ServeHTTP(c, c.request)
		return nil
	})
}

// serveCall does what every request with a key needs. serve must authenticate the call before anything else.
func (s *Server) serveCall(w http.ResponseWriter, r *http.Request, serve func(*call) error) {
	c := &call{ResponseWriter: w, server: s, operation: "none"}
	ctx, remove := s.active.add(r.Context(), c)
	defer remove()
	c.request = r.WithContext(context.WithValue(traceparent.With(ctx, r.Header.Get(traceparent.Header)), callKey{}, c))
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
	if err := serve(c); err != nil {
		c.fail(err)
	}
}

// authenticate admits the key that a request shows.
func (c *call) authenticate(token string) error {
	auth, digest := c.server.auth, apikey.DigestOf(token)
	if token == "" {
		return newProblem(http.StatusUnauthorized, "no_key", "send a key in the header `Authorization: Bearer KEY`")
	} else if known, _ := auth.usageOf(digest); known == nil && auth.unknownKeyLimiter(c.request).Tokens() < 1 {
		return errManyUnknownKeys
	}
	err := c.admit(digest)
	if known, _ := auth.usageOf(digest); known == nil && errors.Is(err, errUnknownKey) {
		auth.unknownKeyLimiter(c.request).Allow()
	}
	if isJWT := strings.Count(token, ".") == 2; isJWT && c.server.SSO != nil && errors.Is(err, errUnknownKey) {
		if err = c.server.signInBearer(c.request.Context(), token); err == nil {
			err = c.admit(digest)
		}
	}
	return err
}

// admit makes a key the call's, unless it is not active or is over its rate limit.
func (c *call) admit(digest apikey.Digest) (err error) {
	s := c.server
	if c.key, err = s.auth.activeKey(c.request.Context(), digest); err != nil {
		return err
	} else if usage, _ := s.auth.usageOf(digest); !usage.limiter.Allow() {
		return newProblem(http.StatusTooManyRequests, "rate_limited", "a key may make %d requests a second", s.Settings.Rate)
	}
	if c.digest = digest; c.key.Tenant != store.AnyTenant {
		c.tenant = c.key.Tenant
	}
	c.reader = &reader{Reader: access.Reader{Actor: c.key.Actor, KeyID: c.key.ID}, server: s}
	c.client = c.reader.client(c.tenant).WithBlobs()
	return nil
}

// checkURL rejects a URL that holds text which Postgres cannot store. It also rejects a malformed query, because
// net/http would drop the bad parameter and so widen a filter.
func checkURL(r *http.Request) error {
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
	return nil
}

// checkRoute rejects a request that matches no route.
func (s *Server) checkRoute(r *http.Request) error {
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
