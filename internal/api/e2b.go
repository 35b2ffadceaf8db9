package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/api/e2b"
	"github.com/sandtrail/sandtrail/internal/audit/access"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// e2bRoutes registers E2B's protocol, which has its own description and so is not in the OpenAPI document.
func (s *Server) e2bRoutes(routes *http.ServeMux) {
	inside := s.insideSandbox("")
	routes.Handle(e2b.Prefix+"/", withCORS(s.Settings.CORSOrigins, http.StripPrefix(e2b.Prefix, http.HandlerFunc(s.serveE2BControl))))
	routes.Handle(e2b.SandboxPrefix+"/", http.StripPrefix(e2b.SandboxPrefix, inside))
	routes.Handle("/files", inside) // E2B's clients drop the prefix from a signed URL.
}

func (s *Server) serveE2BControl(w http.ResponseWriter, r *http.Request) {
	s.serveCall(w, r, func(c *call) error {
		c.operation, c.sendProblem = "e2b-control", c.failAsE2B
		if err := c.authenticate(cmp.Or(r.Header.Get("X-API-Key"), bearerToken(r))); err != nil {
			return err
		}
		return c.serveE2B(s.e2b.ServeControl)
	})
}

// insideSandbox serves the calls that E2B sends to a sandbox itself. id is the sandbox that the host names, if it names one.
func (s *Server) insideSandbox(id string) http.Handler {
	return withCORS(s.Settings.CORSOrigins, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.serveCall(w, r, func(c *call) error {
			c.operation, c.sendProblem = "e2b-sandbox", c.failAsE2B
			if err := checkURL(r); err != nil {
				return err
			} else if e2b.IsSigned(r) && s.auth.unknownKeyLimiter(r).Tokens() < 1 {
				return errManyUnknownKeys
			}
			grant, err := s.e2b.Authorize(c.request, id)
			if err != nil && e2b.IsSigned(r) {
				s.auth.unknownKeyLimiter(r).Allow()
			} else if err == nil {
				err = c.admit(apikey.Digest(grant.KeyDigest))
			}
			if err != nil {
				return err
			}
			return c.serveE2B(func(w e2b.Call, r *http.Request) { s.e2b.ServeSandbox(w, r, grant.Sandbox) })
		})
	}))
}

func (c *call) serveE2B(serve func(e2b.Call, *http.Request)) error {
	if err := cmp.Or(c.requireScopes(scopeSubmitAndRead...), checkURL(c.request)); err != nil {
		return err
	}
	serve(e2bCall{flushingCall{c}}, c.withIdleTimeout())
	return nil
}

func (c *call) failAsE2B(p *problem) {
	refusal := asE2B(p)
	_ = writeJSON(c, refusal.Status, refusal)
}

func asE2B(p *problem) *e2b.Error {
	if p.Code == "no_key" {
		return &e2b.Error{Status: p.Status, Message: "send a key in the header X-API-Key"}
	} else if p.Status == http.StatusUnprocessableEntity {
		return &e2b.Error{Status: http.StatusBadRequest, Message: p.Detail}
	}
	return &e2b.Error{Status: p.Status, Message: p.Detail}
}

// e2bCall implements e2b.Call.
type e2bCall struct{ flushingCall }

func (c e2bCall) Key() (store.APIKey, [32]byte)    { return c.key, c.digest }
func (c e2bCall) Client() *client.Client           { return c.client }
func (c e2bCall) Transfer(work func() error) error { return c.transfer(work) }
func (c e2bCall) Explain(err error) *e2b.Error     { return asE2B(cmp.Or(c.explain(err), errUnavailable)) }
func (c e2bCall) Fail(err error)                   { c.fail(err) }

func (c e2bCall) LongRunning(ctx context.Context, work func(context.Context) error) error {
	return c.longRunning(ctx, work)
}

func (c e2bCall) RecordCodeRead(ctx context.Context, id job.ID) error {
	return c.reader.recordRead(ctx, id, access.Code)
}

func (c e2bCall) Follow(ctx context.Context, id job.ID, after int64, each func(store.Page) error) error {
	return c.followOutput(ctx, id, after, func(page store.Page) (bool, error) { return true, each(page) })
}

// serveSandboxPort serves a host of the form PORT-ID.
func (s *Server) serveSandboxPort(w http.ResponseWriter, r *http.Request, target e2b.Target) {
	const actor = "a visitor of the sandbox's port"
	if target.IsServedByAPI() {
		s.insideSandbox(target.Sandbox).ServeHTTP(w, r)
		return
	}
	port, sandbox, err := s.e2b.AuthorizePort(r.Context(), r, target)
	checkKey := func(ctx context.Context) (err error) {
		if port.KeyDigest != nil {
			_, err = s.auth.activeKey(ctx, apikey.Digest(port.KeyDigest))
		}
		return err
	}
	if err == nil {
		err = checkKey(r.Context())
	}
	if err == nil {
		err = s.e2b.Wake(r.Context(), sandbox, actor)
	}
	if p := problemOf(err); p != nil {
		http.Error(w, strings.ToUpper(p.Detail[:1])+p.Detail[1:]+".", p.Status)
		return
	} else if err != nil {
		s.failPreview(w, r, err)
		return
	}
	if port.Host != "" {
		r.Host = port.Host
	}
	// A pause or a close of the workspace ends its connections.
	s.proxyToPort(w, r, client.Confined(s.Store, s.Queue, port.Tenant, actor).Workspace(target.Sandbox), target.Port, func(ctx context.Context) bool {
		_, refused := errors.AsType[*problem](checkKey(ctx))
		return refused
	})
}
