package api

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"regexp"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/api/e2b"
	"github.com/sandtrail/sandtrail/internal/lib/relay"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const defaultPreviewLifetime = job.Duration(time.Hour)

// previewToken matches the first label of a preview's host.
var previewToken = regexp.MustCompile(`^[a-z2-7]{26}$`)

type previewRequest struct {
	Port     uint16       `json:"port"`
	Lifetime job.Duration `json:"lifetime,omitempty" doc:"By default 1h, and at most 168h"`
}

func (s *Server) previewRoutes() {
	handleJSON(s, route{
		pattern: "POST /v1/workspaces/{name}/previews", id: "create-preview", summary: "Make an expiring URL for a port in a workspace",
		description: "Anyone who has the URL reaches the port, by HTTP or WebSocket.",
		scopes:      scopeSubmitAndRead, status: http.StatusCreated, request: bodyOf[previewRequest](jsonType),
	}, func(ctx context.Context, c *call, p *byName) (job.Preview, error) {
		asked, err := readJSONBody[previewRequest](ctx, c, nil)
		if err != nil {
			return job.Preview{}, err
		}
		return c.client.Workspace(p.Name).Preview(ctx, asked.Port, time.Duration(cmp.Or(asked.Lifetime, defaultPreviewLifetime)))
	})
	handle(s, route{
		pattern: "DELETE /v1/workspaces/{name}/previews", id: "revoke-previews", summary: "End a workspace's preview URLs",
		scopes: scopeSubmit, status: http.StatusNoContent,
	}, func(ctx context.Context, c *call, p *byName) error {
		return c.noContent(c.client.Workspace(p.Name).RevokePreviews(ctx))
	})
}

// PublishPreviewURL tells producers where previews are served. It must be called before Serve.
func (s *Server) PublishPreviewURL(ctx context.Context, listening net.Addr) error {
	scheme := "http"
	if s.Settings.TLSCert != "" {
		scheme = "https"
	}
	_, port, _ := net.SplitHostPort(listening.String())
	pattern := cmp.Or(s.Settings.PreviewURL, scheme+"://*.localhost:"+port)
	_, host, _ := strings.Cut(pattern, "*.")
	s.previewDomain, _, _ = strings.Cut(host, ":")
	s.e2b.Domain = host
	return s.Store.PublishPreviewURL(ctx, pattern)
}

// withPreviews serves the hosts of previews and of sandboxes' ports, and leaves all others to next. No path of such a
// host reaches the API or the console, so a preview shares an origin with neither.
func (s *Server) withPreviews(next http.Handler) http.Handler {
	open := semaphore.NewWeighted(int64(s.Settings.Streams))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host, _, _ := strings.Cut(strings.ToLower(r.Host), ":")
		token, domain, _ := strings.Cut(strings.TrimSuffix(host, "."), ".")
		target, isSandbox := e2b.ParseHost(token)
		if domain != s.previewDomain || !isSandbox && !previewToken.MatchString(token) {
			next.ServeHTTP(w, r)
			return
		} else if !open.TryAcquire(1) {
			http.Error(w, "This server has as many previews open as it may.", http.StatusServiceUnavailable)
			return
		}
		defer open.Release(1)
		if isSandbox {
			s.serveSandboxPort(w, r, target)
		} else {
			s.servePreview(w, r, token)
		}
	})
}

func (s *Server) servePreview(w http.ResponseWriter, r *http.Request, token string) {
	target, err := s.Store.FindPreview(r.Context(), token)
	switch {
	case errors.Is(err, store.ErrNoPreview):
		http.Error(w, "This preview has expired, or never existed.", http.StatusNotFound)
		return
	case err != nil:
		s.failPreview(w, r, err)
		return
	case !target.Open: // Its server ended with the pause, so resuming it would not help.
		http.Error(w, "The workspace is paused.", http.StatusServiceUnavailable)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), target.Left)
	defer cancel()
	workspace := client.Confined(s.Store, s.Queue, target.Tenant, "a preview of "+target.Actor).Workspace(target.Workspace)
	s.proxyToPort(w, r.WithContext(ctx), workspace, target.Port, func(ctx context.Context) bool {
		_, err := s.Store.FindPreview(ctx, token)
		return errors.Is(err, store.ErrNoPreview)
	})
}

// proxyToPort passes a request on to a workspace's port. It asks isRevoked at each heartbeat, and ends the request if so.
func (s *Server) proxyToPort(w http.ResponseWriter, r *http.Request, workspace client.Workspace, port uint16, isRevoked func(context.Context) bool) {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	watching.Go(func() {
		defer cancel()
		s.awaitRevocation(ctx, isRevoked)
	})
	proxy := &httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			p.SetXForwarded()
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "http", "workspace", p.In.URL.RawQuery
		},
		// Each request has a connection of its own, and so is on the record.
		Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
			conn, err := workspace.Dial(ctx, port)
			return relay.NetConn{ReadWriteCloser: conn}, err
		}},
		ModifyResponse: func(response *http.Response) error {
			// The token is in the origin, and a cookie for the whole domain would reach other previews.
			response.Header.Set("Referrer-Policy", "same-origin")
			for i, cookie := range response.Header["Set-Cookie"] {
				response.Header["Set-Cookie"][i] = cookieDomain.ReplaceAllString(cookie, "")
			}
			return nil
		},
		FlushInterval: -1, ErrorHandler: s.failPreview, ErrorLog: slog.NewLogLogger(s.Logger.Handler(), slog.LevelDebug),
	}
	proxy.ServeHTTP(w, r.WithContext(ctx))
}

var cookieDomain = regexp.MustCompile(`(?i);\s*domain\s*=[^;]*`)

// awaitRevocation returns when a preview has been revoked, the server stops, or ctx ends.
func (s *Server) awaitRevocation(ctx context.Context, isRevoked func(context.Context) bool) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.stopping:
			return
		case <-time.After(heartbeatInterval):
		}
		if isRevoked(ctx) {
			return
		}
	}
}

func (s *Server) failPreview(w http.ResponseWriter, _ *http.Request, err error) {
	if errors.Is(err, client.ErrWorkspaceFailed) {
		http.Error(w, "The preview cannot be served: "+problemOf(err).Detail+".", http.StatusBadGateway)
		return
	}
	s.Logger.Debug("a preview failed", "error", err)
	http.Error(w, "The workspace's server did not answer.", http.StatusBadGateway)
}
