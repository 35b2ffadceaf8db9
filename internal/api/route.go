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
	jsonType  = "application/json"
	linesType = "application/x-ndjson"
	sseType   = "text/event-stream"
	bytesType = "application/octet-stream"
)

// The scopes that routes need.
var (
	anyKey     = []apikey.Scope{}
	submitting = []apikey.Scope{apikey.Submit}
	reading    = []apikey.Scope{apikey.Read}
	running    = []apikey.Scope{apikey.Submit, apikey.Read}
	auditing   = []apikey.Scope{apikey.Audit}
	operating  = []apikey.Scope{apikey.Admin}
)

// route is what both the router and the OpenAPI document are made from.
type route struct {
	pattern, id, summary, more string
	needs                      []apikey.Scope
	takes, gives               content
	// status is that of success, if not 200.
	status int
}

// content maps media types to what they carry.
type content map[string]reflect.Type

func as[T any](mediaType string) content { return content{mediaType: reflect.TypeFor[T]()} }

var rawBytes = content{bytesType: nil}

// handle adds a route that writes its own answer. huma fills and checks its parameters P. Bodies are read
// by the routes, since a job has its own strict parser, and a batch must not be held whole.
func handle[P any](s *Server, r route, serve func(context.Context, *call, *P) error) {
	method, path, _ := strings.Cut(r.pattern, " ")
	status := cmp.Or(r.status, http.StatusOK)
	scopes := make([]string, len(r.needs))
	for i, scope := range r.needs {
		scopes[i] = string(scope)
	}
	op := huma.Operation{
		OperationID: r.id, Method: method, Path: path, Summary: r.summary, Description: r.more, DefaultStatus: status,
		Tags:     []string{strings.Split(strings.TrimPrefix(path, "/v1"), "/")[1]},
		Security: []map[string][]string{{"key": scopes}},
		Middlewares: huma.Middlewares{func(hc huma.Context, next func(huma.Context)) {
			c := hc.Context().Value(callKey{}).(*call)
			c.operation = r.id
			if err := c.need(r.needs...); err != nil {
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
		strconv.Itoa(status): {Description: http.StatusText(status), Content: s.describe(r.gives)},
		"default":            {Description: "A refusal or a fault", Content: s.describe(as[problem](problemType))},
	}
	if r.takes != nil {
		described.RequestBody = &huma.RequestBody{Required: true, Content: s.describe(r.takes)}
	}
}

// answer adds a route that answers with one JSON value.
func answer[P, A any](s *Server, r route, serve func(context.Context, *call, *P) (A, error)) {
	r.gives = as[A](jsonType)
	handle(s, r, func(ctx context.Context, c *call, parameters *P) error {
		value, err := serve(ctx, c, parameters)
		if err != nil {
			return err
		}
		return writeJSON(c, cmp.Or(r.status, http.StatusOK), value)
	})
}
