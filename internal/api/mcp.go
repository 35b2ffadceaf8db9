package api

import (
	"cmp"
	"net/http"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandtrail/sandtrail/internal/mcp"
	"github.com/sandtrail/sandtrail/job"
)

// mcpHandler serves MCP's Streamable HTTP. It keeps no session, so any replica can take any request.
func (s *Server) mcpHandler() http.Handler {
	tools := sdk.NewStreamableHTTPHandler(func(r *http.Request) *sdk.Server {
		c := r.Context().Value(callKey{}).(*call)
		return mcp.NewServer(c.reader.client(c.tenant), s.Version, mcp.DefaultBudget)
	}, &sdk.StreamableHTTPOptions{
		Stateless: true, JSONResponse: true, PropagateRequestCancellation: true, MaxRequestBodyBytes: int64(8 * job.MiB),
		// That guards a server without keys from pages in its user's browser, and would refuse a proxy on the same host.
		DisableLocalhostProtection: true,
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.serveCall(w, r, func(c *call) error {
			c.operation = "mcp"
			if err := cmp.Or(c.authenticate(bearerToken(r)), c.requireScopes(scopeSubmitAndRead...)); err != nil {
				return err
			}
			// A tool may hold a whole file in memory.
			return c.transfer(func() error {
				tools.ServeHTTP(flushingCall{c}, c.withIdleTimeout())
				return nil
			})
		})
	})
}
