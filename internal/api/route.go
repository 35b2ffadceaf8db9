package api

import (
	"cmp"
	"context"
	"net/http"
	"reflect"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandtrail/sandtrail/internal/api/apikey"
)

// The media types of bodies.
const (
	jsonType      = "application/json"
	jsonLinesType = "application/x-ndjson"
	sseType       = "text/event-stream"
	bytesType     = "application/octet-stream"
)

// The scopes that routes need.
var (
	anyKey             = []apikey.Scope{}
	scopeSubmit        = []apikey.Scope{apikey.Submit}
	scopeRead          = []apikey.Scope{apikey.Read}
	scopeSubmitAndRead = []apikey.Scope{apikey.Submit, apikey.Read}
	scopeAudit         = []apikey.Scope{apikey.Audit}
	scopeAdmin         = []apikey.Scope{apikey.Admin}
	scopeErase         = []apikey.Scope{apikey.Erase}
)

// route describes one operation, for both the router and the OpenAPI document.
type route struct {
	pattern, id, summary, description string
	scopes                            []apikey.Scope
	request, response                 bodyTypes
	// status is the HTTP status of success. It defaults to 200.
	status int
}

// bodyTypes maps each media type of a body to the Go type that describes it, or to nil for raw bytes.
type bodyTypes map[string]reflect.Type

func bodyOf[T any](mediaType string) bodyTypes { return bodyTypes{mediaType: reflect.TypeFor[T]()} }

var rawBytes = bodyTypes{bytesType: nil}

// handle registers a route that writes its own response. huma parses and checks the parameters P. Each route reads its
// own body, because a job has its own strict parser and a batch must not be held in memory.
func handle[P any](s *Server, r route, serve func(context.Context, *call, *P) error) {
	method, path, _ := strings.Cut(r.pattern, " ")
	status := cmp.Or(r.status, http.StatusOK)
	scopes := make([]string, len(r.scopes))
	for i, scope := range r.scopes {
		scopes[i] = string(scope)
	}
	op := huma.Operation{
		OperationID: r.id, Method: method, Path: path, Summary: r.summary, Description: r.description, DefaultStatus: status,
		Tags:     []string{strings.Split(strings.TrimPrefix(path, "/v1"), "/")[1]},
		Security: []map[string][]string{{"key": scopes}},
		Middlewares: huma.Middlewares{func(hc huma.Context, next func(huma.Context)) {
			c := hc.Context().Value(callKey{}).(*call)
			c.operation = r.id
			if err := c.requireScopes(r.scopes...); err != nil {
				c.fail(err)
				return
			}
			next(hc)
		}},
	}
	huma.Register(s.spec, op, func(ctx context.Context, parameters *P) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(huma.Context) {
			c := ctx.Value(callKey{}).(*call)
			if err := serve(ctx, c, parameters); err != nil {
				c.fail(err)
			}
		}}, nil
	})
	item := s.spec.OpenAPI().Paths[path]
	described := map[string]*huma.Operation{"GET": item.Get, "POST": item.Post, "PUT": item.Put, "DELETE": item.Delete}[method]
	described.Responses = map[string]*huma.Response{
		strconv.Itoa(status): {Description: http.StatusText(status), Content: s.describeBodies(r.response)},
		"default":            {Description: "A refusal or a fault", Content: s.describeBodies(bodyOf[problem](problemType))},
	}
	if r.request != nil {
		described.RequestBody = &huma.RequestBody{Required: true, Content: s.describeBodies(r.request)}
	}
}

// handleJSON registers a route whose response is one JSON value.
func handleJSON[P, A any](s *Server, r route, serve func(context.Context, *call, *P) (A, error)) {
	r.response = bodyOf[A](jsonType)
	handle(s, r, func(ctx context.Context, c *call, parameters *P) error {
		value, err := serve(ctx, c, parameters)
		if err != nil {
			return err
		}
		return writeJSON(c, cmp.Or(r.status, http.StatusOK), value)
	})
}
